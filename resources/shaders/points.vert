uniform mat4 to_clip;
uniform vec3 diameters;

layout(location = 0) in vec3 position;
layout(location = 1) in uint row;

flat out uint number;
flat out vec2 size_and_depth;

void main() {
    vec4 clip = to_clip * vec4(position, 1.0);
    gl_Position = clip.z > NEAR ? vec4(clip.xy / clip.w, 0.0, 1.0) : NOWHERE;
    gl_PointSize = max(diameter_at(clip.z, diameters), 1.0) + 0.6;
    size_and_depth = vec2(gl_PointSize, stored_depth(clip.z));
    number = row + 1u;  // Zero is the background.
}
