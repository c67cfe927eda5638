uniform mat4 to_clip;
uniform vec3 diameters;  // Of a usual point at the pivot's depth, then the least and the most.

layout(location = 0) in vec3 position;
layout(location = 1) in float spacing;
layout(location = 2) in uint row;

flat out uint number;
flat out vec2 size_and_depth;

void main() {
    vec4 clip = to_clip * vec4(position, 1.0);
    gl_Position = clip.z > NEAR ? vec4(clip.xy / clip.w, 0.0, 1.0) : NOWHERE;
    float diameter = clamp(diameters.x * spacing / clip.z, diameters.y, diameters.z);
    gl_PointSize = max(diameter, 1.0) + 0.6;  // With room for the soft edge.
    size_and_depth = vec2(gl_PointSize, stored_depth(clip.z));
    number = row + 1u;  // Zero is the background.
}
