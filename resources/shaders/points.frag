// Round points, drawn as their numbers.

flat in uint number;
flat in vec2 size_and_depth;

out uint point_number;

void main() {
    float covered = coverage((0.5 - length(gl_PointCoord - 0.5)) * size_and_depth.x - 0.3);
    gl_FragDepth = covered > 0.6 ? size_and_depth.y : mix(1.0, EDGE, covered);
    point_number = number;
}
