// Gives each pixel of the G-buffer the colour of its point.

uniform usampler2D g_buffer;
uniform sampler2D colors;
uniform bool has_colors;
uniform bool by_pixel;  // Whether `colors` has a texel for each pixel, or else for each row.
uniform vec3 background;

out vec4 color;

const vec3 UNCOLORED = vec3(0.66, 0.68, 0.72);

void main() {
    uvec2 lit = texelFetch(g_buffer, ivec2(gl_FragCoord.xy), 0).rg;
    uint row = max(lit.x, 1u) - 1u;  // The background has no coverage, so any row will do.
    ivec2 place = by_pixel ? ivec2(gl_FragCoord.xy) : in_table(row);
    vec3 own = has_colors ? texelFetch(colors, place, 0).rgb : UNCOLORED;
    float covered = float(lit.y >> 16) / 65535.0;
    float light = float(lit.y & 65535u) / 65535.0;
    color = vec4(mix(background, own * light, covered), 1.0);
}
