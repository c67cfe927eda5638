// Eye-dome lighting: a pixel is darker the further it lies behind its neighbours.

uniform usampler2D numbers;
uniform sampler2D depths;
uniform vec3 diameters;
uniform float pixel_ratio;
uniform float focal_length;
uniform float strength;

// The point's number, and its coverage and its light in sixteen bits each.
out uvec2 lit;

ivec2 here;
float depth;

// From 0 to 1: how much of the sky the neighbour at this offset hides.
float hidden_by(vec2 offset) {
    ivec2 there = clamp(here + ivec2(offset), ivec2(0), textureSize(depths, 0) - 1);
    float behind = max(depth - texelFetch(depths, there, 0).r, 0.0) * OCTAVES * log(2.0);
    float slope = behind * focal_length / length(offset);
    return slope / (slope + 5.0);
}

void main() {
    here = ivec2(gl_FragCoord.xy);
    depth = texelFetch(depths, here, 0).r;
    if (depth == 1.0) discard;

    // Looking beyond the point's own disc shades the surface, instead of ringing each point.
    float diameter = diameter_at(NEAR * exp2(depth * OCTAVES), diameters);
    float near = round(max(0.6 * diameter, pixel_ratio));
    float far = 2.0 * near;
    float hidden = hidden_by(vec2(near, 0.0)) + hidden_by(vec2(-near, 0.0))
        + hidden_by(vec2(0.0, near)) + hidden_by(vec2(0.0, -near))
        + hidden_by(vec2(far, far)) + hidden_by(vec2(-far, far));

    bool is_edge = depth > EDGE;
    float covered = is_edge ? (1.0 - depth) / (1.0 - EDGE) : 1.0;
    float light = 1.0 - strength * (is_edge ? 0.15 : 0.72 * hidden / 6.0);
    uvec2 parts = uvec2(vec2(covered, light) * 65535.0);
    lit = uvec2(texelFetch(numbers, here, 0).r, parts.x << 16 | parts.y);
}
