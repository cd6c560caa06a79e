// The kernels for objects, which follow primitives.cu. `ObjectPrimitives` in ../backend.py says what each computes.
// Floats go through the same steps, in the same order and width, as in the CPU's loops.
// Spare rows may hold anything, so no address is ever taken from a position without `clamp`.

const int SUBPIXELS = 1 << SUBPIXEL_BITS, MOST_RINGS = 16, MOST_SPOKES = 16;

template <class Number> __device__ inline Number larger(Number a, Number b) { return b > a ? b : a; }
template <class Number> __device__ inline Number smaller(Number a, Number b) { return b < a ? b : a; }

KERNEL frames(const i64* centres, int count, const double* axes, int matrices, int step, int* out) {
    PIXEL_OF(count, 6);
    if (x < 2) out[i] = (int)centres[2 * y + x];
    else out[i] = (int)rint(axes[4 * smaller(y, matrices - 1) + x - 2] * ((double)SUBPIXELS / step));
}

KERNEL sample(const u16* image, int height, int width, const int* frames, int count, const int* pattern, int points,
              u16* out) {
    PIXEL_OF(count, points);
    const int *frame = frames + 6 * (FIELD * count + y), u = pattern[2 * x], v = pattern[2 * x + 1], one = 1 << SUBPIXEL_BITS;
    const int down = clamp(frame[0] + ((frame[2] * u + frame[3] * v) >> SUBPIXEL_BITS), 0, (height - 1) * one);
    const int across = clamp(frame[1] + ((frame[4] * u + frame[5] * v) >> SUBPIXEL_BITS), 0, (width - 1) * one);
    const int row = down >> SUBPIXEL_BITS, column = across >> SUBPIXEL_BITS;
    const u32 fy = down & (one - 1), fx = across & (one - 1);
    const u32 upper = at(image, height, width, row, column) * (one - fx) + at(image, height, width, row, column + 1) * fx;
    const u32 lower = at(image, height, width, row + 1, column) * (one - fx)
                      + at(image, height, width, row + 1, column + 1) * fx;
    out[i] = (upper * (one - fy) + lower * fy + one * one / 2) >> 2 * SUBPIXEL_BITS;
}

KERNEL ring_statistics(const u16* rings, int count, int spokes, const int* harmonics, float* out) {
    THREAD_BELOW(count);
    i64 total = 0, squares = 0, lowest = 65535, highest = 0, waves[4] = {0, 0, 0, 0};
    for (int k = 0; k < spokes; k++) {
        const i64 value = rings[i * spokes + k];
        total += value, squares += value * value;
        lowest = smaller(lowest, value), highest = larger(highest, value);
        for (int wave = 0; wave < 4; wave++) waves[wave] += value * harmonics[wave * spokes + k];
    }
    float* row = out + 6 * i;
    row[0] = (float)((double)total / spokes), row[1] = lowest, row[2] = highest;
    row[3] = sqrtf((float)(squares * spokes - total * total)) / (float)spokes;
    for (int k = 0; k < 2; k++) {
        const i64 sine = waves[2 * k], cosine = waves[2 * k + 1];
        row[4 + k] = sqrtf((float)(sine * sine + cosine * cosine)) / (float)(spokes * SUBPIXELS);
    }
}

KERNEL shares(const float* values, int count, int width, const float* levels, const float* base, const float* contrast,
              float* out) {
    PIXEL_OF(count, width);
    const float value = values[i] - base[y] * levels[x];
    out[i] = value / (fabsf(value) + contrast[y]);
}

KERNEL blank_outside(u16* samples, int count, int rings, int spokes, const int* pattern, const i64* centres,
                     const double* axes, int height, int width, float* outside) {
    THREAD_BELOW(count);
    u16* object = samples + i * rings * spokes;
    const double* m = axes + 4 * i;
    u16 lowest = 65535;
    for (int k = 0; k < rings * spokes; k++) lowest = smaller(lowest, object[k]);
    for (int ring = 0; ring < rings; ring++) {
        float share = 0;
        for (int k = ring * spokes; k < (ring + 1) * spokes; k++) {
            const int u = pattern[2 * k], v = pattern[2 * k + 1];
            const u64 down = centres[2 * i] + SUBPIXELS / 2 + (i64)(m[0] * u + m[1] * v);
            const u64 across = centres[2 * i + 1] + SUBPIXELS / 2 + (i64)(m[2] * u + m[3] * v);
            if (down < (u64)height * SUBPIXELS && across < (u64)width * SUBPIXELS) continue;
            object[k] = lowest;
            share = (float)(share + 1.0 / spokes);
        }
        outside[i * rings + ring] = share;
    }
}

__device__ inline float fall_at(const u16* samples, int rings, int spokes, int ring, int spoke) {
    if (ring == 0 || ring == rings - 1) return 0;
    return samples[(ring - 1) * spokes + spoke] - samples[(ring + 1) * spokes + spoke];
}

KERNEL trace_edges(const u16* samples, int count, int rings, int spokes, const float* prior, float* edges,
                   float* falls) {
    THREAD_BELOW(count);
    const u16* object = samples + i * rings * spokes;
    const float RISE_GAIN = 0.35f, costs[2] = {(float)0.11, (float)(2.5 * 0.11)};
    float strongest = 1;
    for (int ring = 1; ring < rings - 1; ring++) {
        float sum = 0;
        for (int spoke = 0; spoke < spokes; spoke++) sum += larger(fall_at(object, rings, spokes, ring, spoke), 0.0f);
        strongest = larger(strongest, sum / (float)spokes * prior[ring]);
    }
    const int run_in = spokes / 4, steps = spokes + 2 * run_in;
    float totals[2][MOST_RINGS] = {};
    signed char moves[MOST_SPOKES * 3 / 2][MOST_RINGS];
    for (int step = 0; step < steps; step++)
        for (int ring = 0; ring < rings; ring++) {
            const float* before = totals[step % 2];
            float best = before[ring];
            int move = 0;
            for (int k = 0; k < 4; k++) {
                const int other = ring + (k / 2 + 1) * (k % 2 ? 1 : -1);
                if (other >= 0 && other < rings && before[other] - costs[k / 2] > best)
                    best = before[other] - costs[k / 2], move = other - ring;
            }
            const float share = fall_at(object, rings, spokes, ring, (step - run_in + spokes) % spokes) / strongest;
            totals[1 - step % 2][ring] = smaller(larger(share, -RISE_GAIN * share), 1.5f) * prior[ring] + best;
            moves[step][ring] = move;
        }
    int on = 0;
    for (int ring = 1; ring < rings; ring++) on = totals[steps % 2][ring] > totals[steps % 2][on] ? ring : on;
    for (int spoke = spokes + run_in - 1; spoke >= 0; on += moves[run_in + spoke--][on]) {
        if (spoke >= spokes) continue;
        const int ring = clamp(on, 1, rings - 2);
        const double inner = fall_at(object, rings, spokes, ring - 1, spoke), peak = fall_at(object, rings, spokes, ring, spoke);
        const double outer = fall_at(object, rings, spokes, ring + 1, spoke), curvature = 2 * peak - inner - outer;
        const double shift = curvature > 0 ? smaller(larger((outer - inner) / (2 * curvature), -0.5), 0.5) : 0.0;
        edges[i * spokes + spoke] = (float)(ring + shift), falls[i * spokes + spoke] = (float)peak;
    }
}

KERNEL fit_ellipses(const float* radii, int count, int spokes, const double* directions, const double* axes,
                    double* offsets, double* fitted) {
    THREAD_BELOW(count);
    const double* m = axes + 4 * i;
    double area = 0, y = 0, x = 0, yy = 0, xx = 0, yx = 0, y0 = 0, x0 = 0;
    for (int step = -1; step < spokes; step++) {
        const int k = (step + spokes) % spokes;
        const double radius = radii[i * spokes + k], down = directions[2 * k], across = directions[2 * k + 1];
        const double y1 = radius * (m[0] * down + m[1] * across), x1 = radius * (m[2] * down + m[3] * across);
        if (step >= 0) {
            const double cross = x0 * y1 - x1 * y0;
            area += cross, y += cross * (y0 + y1), x += cross * (x0 + x1);
            yy += cross * (y0 * y0 + y0 * y1 + y1 * y1), xx += cross * (x0 * x0 + x0 * x1 + x1 * x1);
            yx += cross * (2 * y0 * x0 + y0 * x1 + y1 * x0 + 2 * y1 * x1);
        }
        y0 = y1, x0 = x1;
    }
    y /= 3 * area, x /= 3 * area;
    yy = 4 * (yy / (6 * area) - y * y), xx = 4 * (xx / (6 * area) - x * x), yx = 4 * (yx / (12 * area) - y * x);
    const double root = sqrt(larger(yy * xx - yx * yx, 0.0)), norm = sqrt(yy + xx + 2 * root);
    offsets[2 * i] = y, offsets[2 * i + 1] = x;
    fitted[4 * i] = (yy + root) / norm, fitted[4 * i + 3] = (xx + root) / norm;
    fitted[4 * i + 1] = fitted[4 * i + 2] = yx / norm;
}

__device__ inline bool within(const i64* point, const i64* other, i64 distance) {
    const i64 down = point[0] - other[0], across = point[1] - other[1];
    return down * down + across * across <= distance * distance;
}

// Each point meets every other. A tile has so few that this is quicker than sorting them into a grid.
KERNEL count_pairs(const i64* points, const bool* live, int count, const i64* others, const bool* others_live, int size,
                   int distance, i64* out) {
    THREAD_BELOW(count);
    int found = 0;
    for (i64 j = FIELD * size; j < (FIELD + 1) * size && live[i]; j++)
        found += others_live[j] && within(points + 2 * i, others + 2 * j, distance);
    out[i] = found;
}

KERNEL list_pairs(const i64* points, const bool* live, int count, const i64* others, const bool* others_live, int size,
                  int distance, const i64* ends, int room, i64* first, i64* second) {
    THREAD_BELOW(count);
    const i64 end = FIELD * room + smaller(ends[i], (i64)room);
    for (i64 j = FIELD * size, slot = FIELD * room + (own ? ends[i - 1] : 0); slot < end; j++)
        if (others_live[j] && within(points + 2 * i, others + 2 * j, distance)) first[slot] = i, second[slot++] = j;
}

KERNEL pair_levels(const i64* points, const i64* point_rows, const i64* centres, const i64* rows, const double* axes,
                   int count, double* levels, double* distances) {
    THREAD_BELOW(count);
    const i64 point = larger(point_rows[i], 0LL), row = larger(rows[i], 0LL);
    const double a = axes[4 * row], b = axes[4 * row + 1], c = axes[4 * row + 3];
    const i64 dy = points[2 * point] - centres[2 * row], dx = points[2 * point + 1] - centres[2 * row + 1];
    const double down = c * dy - b * dx, across = a * dx - b * dy;
    levels[i] = sqrt(down * down + across * across) / ((a * c - b * b) * SUBPIXELS);
    distances[i] = sqrt((double)(dy * dy + dx * dx));
}

// The first thread of each group goes through it.
KERNEL lowest(const i64* groups, const double* cost, int count, i64* out) {
    THREAD_BELOW(count);
    if (groups[i] < 0 || (i && groups[i - 1] == groups[i])) return;
    i64 best = i;
    for (i64 k = i + 1; k < count && groups[k] == groups[i]; k++) best = cost[k] < cost[best] ? k : best;
    out[groups[i]] = best;
}

// Threads only ever write 0, so their order cannot matter.
KERNEL leave_to_nearest(const i64* pixels, const i64* rows, const i64* others, int count, const i64* offsets, int size,
                        u16* values) {
    PIXEL_OF(count, size);
    const i64 row = rows[y], other = others[y];
    if (row < 0) return;
    const i64 down = pixels[2 * other] - pixels[2 * row], across = pixels[2 * other + 1] - pixels[2 * row + 1];
    if (2 * (offsets[2 * x] * down + offsets[2 * x + 1] * across) > down * down + across * across - (other < row))
        values[row * size + x] = 0;
}

KERNEL product(const float* rows, int count, const double* matrix, int depth, int width, double* out) {
    PIXEL_OF(count, width);
    double sum = 0;
    for (int k = 0; k < depth; k++) sum += rows[(i64)y * depth + k] * matrix[k * width + x];
    out[i] = sum;
}

// Each thread adds a share of one point's vectors. `vectors` has one row per feature, so neighbours read together.
KERNEL rbf_sums(const signed char* points, int count, const signed char* vectors, int size, int features,
                const short* weights, const short* table, int last, int shift, int shares, u64* out) {
    PIXEL_OF(count, shares);
    i64 total = 0;
    for (int j = x; j < size; j += shares) {
        int distance = 0;
        for (int f = 0; f < features; f++) {
            const int difference = points[(i64)y * features + f] - vectors[(i64)f * size + j];
            distance += difference * difference;
        }
        total += weights[j] * table[clamp(distance >> shift, 0, last)];
    }
    atomicAdd(out + y, (u64)total);
}
