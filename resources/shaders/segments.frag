uniform float width;

flat in vec4 line_color;
in float across;

out vec4 color;

void main() {
    color = line_color * coverage(width / 2.0 - abs(across));
}
