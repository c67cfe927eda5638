// A disc in a white ring between dark ones, which stands out against any colour.

uniform float diameter;

flat in vec4 fill;

out vec4 color;

float disc(float fraction) {
    return coverage(fraction * diameter / 2.0 - length(gl_PointCoord - 0.5) * (diameter + 2.0));
}

void main() {
    vec3 rings = mix(mix(OUTLINE, vec3(1.0), disc(0.83)), OUTLINE, disc(0.61));
    color = vec4(mix(rings, fill.rgb, disc(0.51)), 1.0) * disc(1.0);
}
