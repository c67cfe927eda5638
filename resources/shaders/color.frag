// Gives each pixel of the lit picture the colour of its point.

uniform usampler2D picture;
uniform sampler2D colors;
uniform bool has_colors;
uniform bool by_pixel;  // Whether `colors` is laid out as the picture is, or else by row.
uniform vec3 background;

out vec4 color;

const vec3 UNCOLORED = vec3(0.66, 0.68, 0.72);

void main() {
    uvec2 lit = texelFetch(picture, ivec2(gl_FragCoord.xy), 0).rg;
    uint row = max(lit.x, 1u) - 1u;  // The background has no coverage, so any row will do.
    ivec2 place = by_pixel ? ivec2(gl_FragCoord.xy) : in_table(row);
    vec3 own = has_colors ? texelFetch(colors, place, 0).rgb : UNCOLORED;
    float covered = float(lit.y >> 16) / 65535.0;
    float light = float(lit.y & 65535u) / 65535.0;
    color = vec4(mix(background, own * light, covered), 1.0);
}
