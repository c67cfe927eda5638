uniform float width;

flat in vec4 ink;
in float across;

out vec4 color;

void main() {
    color = ink * coverage(width / 2.0 - abs(across));
}
