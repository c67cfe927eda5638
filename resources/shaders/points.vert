uniform mat4 to_clip;
uniform vec3 diameters;  // A typical point's at the pivot's depth, the minimum and the maximum.
uniform bool is_orthographic;
uniform usampler2D hidden;  // A bit for each row.
uniform bool has_hidden;

layout(location = 0) in vec3 position;
layout(location = 1) in uint row_and_level;

flat out uint number;
flat out vec2 size_and_depth;

// scene.py has the same values.
const uint SPACING_LEVELS = 32u;
const float DENSEST = 0.2, SPARSEST = 1.15;

void main() {
    uint row = row_and_level / SPACING_LEVELS;
    float level = float(row_and_level % SPACING_LEVELS) / float(SPACING_LEVELS - 1u);
    float spacing = DENSEST * pow(SPARSEST / DENSEST, level);
    uint word = texelFetch(hidden, in_table(has_hidden ? row / 32u : 0u), 0).r;
    bool is_hidden = (has_hidden && (word >> row % 32u & 1u) == 1u) || !is_in_box(position);

    vec4 clip = to_clip * vec4(position, 1.0);
    gl_Position = clip.w > NEAR && !is_hidden ? vec4(clip.xy / clip.w, 0.0, 1.0) : NOWHERE;
    float diameter = clamp(diameters.x * spacing / clip.w, diameters.y, diameters.z);
    gl_PointSize = max(diameter, 1.0) + 0.6;  // With room for the soft edge.
    size_and_depth = vec2(gl_PointSize, stored_depth(clip.z, is_orthographic));
    number = row + 1u;  // Zero is the background.
}
