// Lays an off-screen image over the frame.

uniform sampler2D layer;
uniform vec2 corner;

out vec4 color;

void main() {
    color = texelFetch(layer, ivec2(gl_FragCoord.xy - corner), 0);
}
