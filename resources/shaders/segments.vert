// Six copies of a segment become the corners of a strip of constant width on screen.

uniform mat4 to_clip;
uniform vec2 view_size;
uniform float width;
uniform bool is_outline;
uniform bool is_light;  // Whether the background is light.

layout(location = 0) in vec3 start;
layout(location = 1) in vec3 end;
layout(location = 2) in vec4 color;

flat out vec4 line_color;
out float across;

// Where an end lands, in pixels from the centre, once the part behind the eye is cut off.
vec2 on_screen(vec4 own, vec4 other) {
    vec4 clip = own.w < NEAR ? mix(own, other, (NEAR - own.w) / (other.w - own.w)) : own;
    return clip.xy / clip.w * view_size / 2.0;
}

// The fractions of the segment between which it is inside the clipping box (Liang and Barsky).
vec2 inside_box() {
    vec3 place = mat3(to_box) * start, run = mat3(to_box) * (end - start);
    run = mix(run, vec3(1e-20), equal(run, vec3(0.0)));
    vec3 to_low = (box_low - place) / run, to_high = (box_high - place) / run;
    vec3 enters = min(to_low, to_high), leaves = max(to_low, to_high);
    return vec2(
        max(max(enters.x, enters.y), max(enters.z, 0.0)),
        min(min(leaves.x, leaves.y), min(leaves.z, 1.0))
    );
}

// Lines are chosen for a dark background. On a light one, pale colours deepen and white turns dark.
vec3 on_light(vec3 own) {
    float brightness = dot(own, vec3(0.3, 0.59, 0.11)), whiteness = min(own.r, min(own.g, own.b));
    vec3 deepened = own * 0.5 / max(brightness, 0.5);
    return mix(deepened, vec3(0.14, 0.16, 0.19), smoothstep(0.75, 0.88, whiteness));
}

void main() {
    int corner = gl_VertexID % 6;
    bool is_end = corner == 2 || corner > 3;
    across = (corner % 2 == 0 ? -0.5 : 0.5) * (width + 1.0);

    vec2 part = inside_box();
    vec4 first = to_clip * vec4(mix(start, end, part.x), 1.0);
    vec4 last = to_clip * vec4(mix(start, end, part.y), 1.0);
    vec2 from = on_screen(first, last), to = on_screen(last, first);
    vec2 along = normalize(to - from);
    vec2 place = (is_end ? to : from) + vec2(-along.y, along.x) * across;
    bool is_seen = part.x < part.y && max(first.w, last.w) > NEAR && distance(from, to) > 0.0;
    gl_Position = is_seen ? vec4(2.0 * place / view_size, 0.0, 1.0) : NOWHERE;
    vec3 line = is_light ? on_light(color.rgb) : color.rgb;
    vec3 outline = is_light ? vec3(1.0) : OUTLINE;
    line_color = (is_outline ? 0.75 * vec4(outline, 1.0) : vec4(line, 1.0)) * color.a;
}
