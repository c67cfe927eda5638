#version 330 core
// The start of every shader.

// Depth is counted in distances from the eye to the pivot, and is stored as its logarithm. That is
// precise to two parts in a million anywhere between these planes, so they fit any scene.
const float NEAR = 1.0 / 256.0;
const float OCTAVES = 32.0;

// A point's soft edge is stored behind all points, the nearer the more of its pixel it covers.
// So it blends with the background and never hides another point.
const float EDGE = 0.96875;

const uint TABLE_WIDTH = 8192u;
const vec4 NOWHERE = vec4(2.0, 2.0, 2.0, 1.0);
const vec3 OUTLINE = vec3(0.04, 0.05, 0.07);

// An orthographic view has no eye to count from, so its octaves run both ways from the pivot.
float stored_depth(float depth, bool is_orthographic) {
    float beyond = depth - 1.0;
    float octaves = log2(is_orthographic ? 1.0 + abs(beyond) : depth / NEAR) / OCTAVES;
    return clamp(is_orthographic ? 0.5 + sign(beyond) * octaves : octaves, 0.0, EDGE - 0.001);
}

// The clipping box: a rotation into its axes, and its least and greatest coordinates there.
uniform mat4 to_box;
uniform vec3 box_low, box_high;

bool is_in_box(vec3 position) {
    vec3 place = mat3(to_box) * position;
    return all(greaterThanEqual(place, box_low)) && all(lessThanEqual(place, box_high));
}

ivec2 in_table(uint index) {
    return ivec2(index % TABLE_WIDTH, index / TABLE_WIDTH);
}

// The fraction of a pixel that a shape covers, when the pixel lies this far inside its outline.
float coverage(float inside) {
    return clamp(inside + 0.5, 0.0, 1.0);
}
