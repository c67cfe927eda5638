// Eye-dome lighting: a pixel is darker the further it lies behind its neighbours.

uniform usampler2D numbers;
uniform sampler2D depths;
uniform float pixel_ratio;
uniform float focal_length;
uniform float strength;

// The point's number, and its coverage and its light in sixteen bits each.
out uvec2 lit;

ivec2 here;
float depth;

// How steeply the neighbour at this offset rises towards the eye, from -1 to 1.
float rise(vec2 offset) {
    ivec2 last = textureSize(depths, 0) - 1;
    ivec2 there = clamp(here + ivec2(round(offset * pixel_ratio)), ivec2(0), last);
    float other = texelFetch(depths, there, 0).r;
    float slope = (depth - other) * focal_length * (OCTAVES * log(2.0) / length(offset));
    return other > EDGE ? 0.0 : slope / (abs(slope) + 3.0);
}

void main() {
    here = ivec2(gl_FragCoord.xy);
    depth = texelFetch(depths, here, 0).r;

    // Close neighbours draw outlines. Distant ones, on a widening spiral, darken hollows.
    // A software renderer runs both sides of an `if`, but it does leave a loop early.
    bool is_edge = depth > EDGE;
    float shade = 0.1;
    vec2 near = vec2(1.0, 1.0), far = vec2(-3.0, 2.0);
    for (int left = is_edge ? 0 : int(4.0 * strength); left > 0; left--) {
        shade += 0.08 * max(rise(near), 0.0) + 0.11 * rise(far);
        near = vec2(-near.y, near.x);
        far = mat2(-0.5, -1.2, 1.2, -0.5) * far + vec2(0.0, 1.5);
    }

    float covered = is_edge ? (1.0 - depth) / (1.0 - EDGE) : 1.0;
    float light = 1.0 - strength * (is_edge ? 0.2 : clamp(shade, 0.0, 0.62));
    uvec2 parts = uvec2(vec2(covered, light) * 65535.0);
    lit = uvec2(texelFetch(numbers, here, 0).r, parts.x << 16 | parts.y);
}
