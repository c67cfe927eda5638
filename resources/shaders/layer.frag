// Lays an off-screen image over the frame.

uniform sampler2D layer;

out vec4 color;

void main() {
    color = texelFetch(layer, ivec2(gl_FragCoord.xy), 0);
}
