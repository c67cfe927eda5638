uniform mat4 to_clip;
uniform float diameter;

layout(location = 0) in vec3 position;
layout(location = 1) in vec4 color;

flat out vec4 fill;

void main() {
    vec4 clip = to_clip * vec4(position, 1.0);
    bool is_seen = clip.w > NEAR && is_in_box(position);
    gl_Position = is_seen ? vec4(clip.xy / clip.w, 0.0, 1.0) : NOWHERE;
    gl_PointSize = diameter + 2.0;
    fill = color;
}
