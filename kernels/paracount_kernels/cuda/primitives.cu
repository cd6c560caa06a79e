// The CUDA back end's kernels for pixels. `Backend` in ../backend.py says what each computes.
// No thread uses shared memory or waits for another, so the tests can also run this text on a CPU.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

#define KERNEL extern "C" __global__ void
// In a stack, `own` counts within one field and `i` through all of them.
#define FIELD ((i64)blockIdx.y)
#define THREAD_BELOW(count) \
    const i64 own = (i64)blockIdx.x * blockDim.x + threadIdx.x, i = FIELD * (count) + own; \
    (void)i; \
    if (own >= (count)) return
#define PIXEL_OF(height, width) \
    THREAD_BELOW((i64)(height) * (width)); \
    const int y = (u32)own / (u32)(width), x = (u32)own % (u32)(width)

const int TAP_BITS = 15, SUBPIXEL_BITS = 8, GAIN_BITS = 4, NOISE_BLOCK = 8, ACTIVATION_LIMIT = 127;
const i64 UNREACHED = 0x7FFFFFFFFFFFFFFF;

__device__ inline int clamp(int value, int low, int high) { return value < low ? low : value > high ? high : value; }

__device__ inline int at(const u16* image, int height, int width, int y, int x) {
    return image[(FIELD * height + clamp(y, 0, height - 1)) * width + clamp(x, 0, width - 1)];
}

KERNEL stretch(const u16* image, int count, int offset, int shift, u16* out) {
    THREAD_BELOW(count);
    const u32 value = (u32)clamp(image[i] - offset, 0, 65535) << shift;
    out[i] = value > 65535 ? 65535 : value;
}

KERNEL shrink(const u16* image, int height, int width, int factor, u16* out) {
    PIXEL_OF((height + factor - 1) / factor, (width + factor - 1) / factor);
    const u32 area = factor * factor;
    u32 sum = area / 2;
    for (int dy = 0; dy < factor; dy++)
        for (int dx = 0; dx < factor; dx++) sum += at(image, height, width, y * factor + dy, x * factor + dx);
    out[i] = sum / area;
}

KERNEL enlarge(const u16* image, int height, int width, int factor, int rows, int columns, u16* out) {
    PIXEL_OF(rows, columns);
    const u32 whole = 2 * factor, down = 2 * y + 1 + factor, across = 2 * x + 1 + factor;
    const int row = down / whole, column = across / whole;
    const u32 fy = down % whole, fx = across % whole;
    const u32 upper = at(image, height, width, row - 1, column - 1) * (whole - fx)
                      + at(image, height, width, row - 1, column) * fx;
    const u32 lower = at(image, height, width, row, column - 1) * (whole - fx) + at(image, height, width, row, column) * fx;
    out[i] = (upper * (whole - fy) + lower * fy + whole * whole / 2) / (whole * whole);
}

KERNEL resample(const u16* image, int height, int width, int top, int left, int step, int rows, int columns, u16* out) {
    PIXEL_OF(rows, columns);
    const int one = 1 << SUBPIXEL_BITS;
    const int v = clamp(top + y * step, 0, (height - 1) * one), u = clamp(left + x * step, 0, (width - 1) * one);
    u32 sum = one * one / 2;
    for (int dy = 0; dy < 2; dy++)
        for (int dx = 0; dx < 2; dx++) {
            const u32 share = (dy ? v % one : one - v % one) * (dx ? u % one : one - u % one);
            sum += share * at(image, height, width, v / one + dy, u / one + dx);
        }
    out[i] = sum >> 2 * SUBPIXEL_BITS;
}

// Between the centres of 4 x 4 blocks, rounded down.
__device__ inline int between_blocks(const u16* blocks, int height, int width, int y, int x) {
    const int rows = (height + 3) / 4, columns = (width + 3) / 4, row = (y + 2) / 4 - 1, column = (x + 2) / 4 - 1;
    const int down = (y + 2) % 4 * 2 + 1, across = (x + 2) % 4 * 2 + 1;
    int sum = 0;
    for (int dy = 0; dy < 2; dy++)
        for (int dx = 0; dx < 2; dx++)
            sum += (dy ? down : 8 - down) * (dx ? across : 8 - across) * at(blocks, rows, columns, row + dy, column + dx);
    return sum >> 6;
}

KERNEL contrast(const u16* image, int height, int width, const u16* base, const u16* unit, int zero, int plane, u8* out) {
    PIXEL_OF(height, width);
    const int value = image[i] - between_blocks(base, height, width, y, x);
    const int divisor = (value < 0 ? -value : value) + between_blocks(unit, height, width, y, x);
    out[4 * i + plane] = clamp(zero + (int)((float)((ACTIVATION_LIMIT - zero) * value) / (float)divisor), 0, 255);
}

// Adds the products of four signed bytes.
__device__ inline int add_products(int left, int right, int sum) {
#ifdef __CUDA_ARCH__
    return __dp4a(left, right, sum);
#else
    for (int bit = 0; bit < 32; bit += 8) sum += (signed char)(left >> bit) * (signed char)(right >> bit);
    return sum;
#endif
}

// The device moves 16 bytes at once if it knows that they are aligned.
template <class Part> struct alignas(16) Packed { Part parts[16 / sizeof(Part)]; };

// A thread makes 16 outputs of one pixel, and its neighbours make the same ones, so that they all read one weight.
// With no shortcut, `shortcut_shift` is negative.
KERNEL layer(const u8* maps, int count, int height, int width, int inputs, int side, int stride, int outputs,
             const i64* weights, const int* bias, const int* shifts, const int* gains, const u8* shortcut,
             int shortcut_shift, u8* out) {
    const int rows = (height + stride - 1) / stride, columns = (width + stride - 1) / stride;
    const u32 pixels = count * rows * columns;
    THREAD_BELOW((i64)pixels * (outputs / 16));
    const u32 pixel = (u32)i % pixels, first = (u32)i / pixels * 16;
    const int x = pixel % columns, y = pixel / columns % rows, image = pixel / columns / rows;
    // A word is four inputs.
    const int words = width * inputs / 4, start = (x * stride - (side - 1) / 2) * (inputs / 4), span = side * inputs / 4;
    int sums[16];
    for (int k = 0; k < 16; k++) sums[k] = bias[first + k];
    for (int dy = 0; dy < side; dy++) {
        const int row = y * stride - (side - 1) / 2 + dy;
        if (row < 0 || row >= height) continue;
        const int* line = (const int*)maps + ((i64)image * height + row) * words;
        for (int word = 0; word < span; word += 2) {
            const int low = (u32)(start + word) < words ? line[start + word] : 0;
            const int high = (u32)(start + word + 1) < words ? line[start + word + 1] : 0;
            const Packed<int>* pairs = (const Packed<int>*)(weights + (dy * span + word) / 2 * outputs + first);
            for (int k = 0; k < 8; k++) {
                const Packed<int> pair = pairs[k];
                sums[2 * k] = add_products(high, pair.parts[1], add_products(low, pair.parts[0], sums[2 * k]));
                sums[2 * k + 1] = add_products(high, pair.parts[3], add_products(low, pair.parts[2], sums[2 * k + 1]));
            }
        }
    }
    Packed<u8> bytes;
    if (shortcut_shift >= 0) {
        const i64 row = (i64)image * (((rows - 1) >> shortcut_shift) + 1) + (y >> shortcut_shift);
        const i64 place = row * (((columns - 1) >> shortcut_shift) + 1) + (x >> shortcut_shift);
        bytes = *(const Packed<u8>*)(shortcut + place * outputs + first);
        for (int k = 0; k < 16; k++) sums[k] += bytes.parts[k] * gains[first + k];
    }
    for (int k = 0; k < 16; k++) bytes.parts[k] = clamp(sums[k] >> shifts[first + k], 0, ACTIVATION_LIMIT);
    *(Packed<u8>*)(out + (i64)pixel * outputs + first) = bytes;
}

KERNEL lookup(const u16* image, int count, const u16* table, u16* out) {
    THREAD_BELOW(count);
    out[i] = table[image[i]];
}

KERNEL mix(const u16* a, const u16* b, const u16* c, int of_a, int of_b, int of_c, int offset, int count, u16* out) {
    THREAD_BELOW(count);
    out[i] = clamp(((a[i] * of_a + b[i] * of_b + c[i] * of_c + 128) >> 8) + offset, 0, 65535);
}

// Settles the median one bit at a time, by counting the values below each trial.
KERNEL median(const u16* image, int height, int width, int radius, u16* out) {
    PIXEL_OF(height, width);
    int value = 0;
    for (int bit = 128; bit; bit >>= 1) {
        int below = 0;
        for (int dy = -radius; dy <= radius; dy++)
            for (int dx = -radius; dx <= radius; dx++) below += at(image, height, width, y + dy, x + dx) < value + bit;
        if (below <= 2 * radius * (radius + 1)) value += bit;
    }
    out[i] = value;
}

KERNEL mean_shift(const u16* colours, int height, int width, int radius, int spread, int rounds, u16* out) {
    PIXEL_OF(height, width);
    const i64 area = (i64)height * width;
    int mean[3] = {colours[i], colours[area + i], colours[2 * area + i]};
    while (rounds--) {
        int sum[3] = {0, 0, 0}, count = 0;
        for (int dy = -radius; dy <= radius; dy++)
            for (int dx = -radius; dx <= radius; dx++) {
                int value[3], distance = 0;
                for (int c = 0; c < 3; c++) {
                    value[c] = at(colours + c * area, height, width, y + dy, x + dx);
                    distance += (value[c] - mean[c]) * (value[c] - mean[c]);
                }
                if (distance > spread * spread) continue;
                for (int c = 0; c < 3; c++) sum[c] += value[c];
                count++;
            }
        for (int c = 0; c < 3 && count; c++) mean[c] = (sum[c] + count / 2) / count;
    }
    for (int c = 0; c < 3; c++) out[c * area + i] = mean[c];
}

KERNEL rim_contrast(const u16* image, int height, int width, const int* pairs, int count, int low, int high, u16* out) {
    PIXEL_OF(height, width);
    int sum = 0;
    for (const int* pair = pairs; pair < pairs + 4 * count; pair += 4)
        sum += clamp(at(image, height, width, y + pair[0], x + pair[1])
                     - at(image, height, width, y + pair[2], x + pair[3]), low, high);
    out[i] = sum < 0 ? 0 : sum;
}

// The filters below run along one axis: (dy, dx) is (1, 0) or (0, 1).
KERNEL convolve(const u16* image, int height, int width, const int* taps, int radius, int dy, int dx, u16* out) {
    PIXEL_OF(height, width);
    u32 sum = (1 << (TAP_BITS - 1)) + (u32)taps[0] * image[i];
    for (int k = 1; k <= radius; k++)
        sum += (u32)taps[k] * (at(image, height, width, y - k * dy, x - k * dx)
                               + at(image, height, width, y + k * dy, x + k * dx));
    out[i] = sum >> TAP_BITS;
}

KERNEL extreme(const u16* image, int height, int width, int radius, int largest, int dy, int dx, u16* out) {
    PIXEL_OF(height, width);
    int best = image[i];
    for (int k = -radius; k <= radius; k++) {
        const int value = at(image, height, width, y + k * dy, x + k * dx);
        if (largest ? value > best : value < best) best = value;
    }
    out[i] = best;
}

KERNEL box_columns(const u16* image, int height, int width, int radius, u32* sums) {
    PIXEL_OF(height, width);
    u32 sum = 0;
    for (int k = -radius; k <= radius; k++) sum += at(image, height, width, y + k, x);
    sums[i] = sum;
}

KERNEL box_rows(const u32* sums, int height, int width, int radius, u16* out) {
    PIXEL_OF(height, width);
    const u32 area = (2 * radius + 1) * (2 * radius + 1);
    u32 sum = area / 2;
    for (int k = -radius; k <= radius; k++) sum += sums[(FIELD * height + y) * width + clamp(x + k, 0, width - 1)];
    out[i] = sum / area;
}

KERNEL laplacian(const u16* image, int height, int width, int gain, u16* out) {
    PIXEL_OF(height, width);
    const int around = at(image, height, width, y - 1, x) + at(image, height, width, y + 1, x)
                       + at(image, height, width, y, x - 1) + at(image, height, width, y, x + 1);
    const u32 value = (u32)clamp(4 * image[i] - around, 0, 65535) * gain >> GAIN_BITS;
    out[i] = value > 65535 ? 65535 : value;
}

KERNEL roughness(const u16* image, int height, int width, u16* out) {
    PIXEL_OF((height + NOISE_BLOCK - 1) / NOISE_BLOCK, (width + NOISE_BLOCK - 1) / NOISE_BLOCK);
    int total = 0, count = 0;
    for (int row = y * NOISE_BLOCK; row < (y + 1) * NOISE_BLOCK && row + 1 < height; row += 2)
        for (int column = x * NOISE_BLOCK; column < (x + 1) * NOISE_BLOCK && column + 1 < width; column += 2) {
            const u16* cell = image + (FIELD * height + row) * width + column;
            const int detail = cell[0] - cell[1] - cell[width] + cell[width + 1];
            total += detail < 0 ? -detail : detail;
            count++;
        }
    out[i] = count ? clamp((total + count / 2) / count, 0, 65535) : 65535;
}

// Appends in any order to `found`. A peak is (pixel * depth + level) << 16 | value.
KERNEL peaks(const u16* levels, const u16* floors, int depth, int height, int width, int reach, int room,
             u64* counts, u64* found) {
    PIXEL_OF(height, width);
    const int rows = (height + NOISE_BLOCK - 1) / NOISE_BLOCK, columns = (width + NOISE_BLOCK - 1) / NOISE_BLOCK;
    const i64 area = (i64)height * width;
    levels += FIELD * (depth - 1) * area, floors += FIELD * depth * rows * columns;
    for (int level = 0; level < depth; level++) {
        const i64 here = level * area + i;
        const int value = levels[here];
        bool peak = value > floors[((i64)level * rows + y / NOISE_BLOCK) * columns + x / NOISE_BLOCK];
        for (int other = clamp(level - reach, 0, depth); peak && other <= clamp(level + reach, 0, depth - 1); other++)
            for (int row = clamp(y - 1, 0, height); row <= clamp(y + 1, 0, height - 1); row++)
                for (int column = clamp(x - 1, 0, width); column <= clamp(x + 1, 0, width - 1); column++) {
                    const i64 there = other * area + (FIELD * height + row) * width + column;
                    if (levels[there] + (there < here) > value) peak = false;
                }
        if (peak) found[FIELD * room + atomicAdd(counts + FIELD, 1ULL)] = (u64)(own * depth + level) << 16 | value;
    }
}

// Most pixels fall in a few bins, so neighbouring threads add to separate copies, a power of two of them.
KERNEL histogram(const u16* image, int count, int shift, int copies, u32* counts) {
    THREAD_BELOW(count);
    atomicAdd(counts + (i & (copies - 1)) * (65536 >> shift) + (image[i] >> shift), 1U);
}

KERNEL object_sums(const int* labels, const u16* image, int height, int width, u64* sums) {
    PIXEL_OF(height, width);
    if (!labels[i]) return;
    u64* row = sums + 4 * (i64)(labels[i] - 1);
    atomicAdd(row, 1ULL);
    atomicAdd(row + 1, (u64)y);
    atomicAdd(row + 2, (u64)x);
    atomicAdd(row + 3, (u64)image[i]);
}

// One round of relaxation on keys of distance << 32 | label. Keys only fall, towards one fixed point,
// so the order of threads cannot change the result.
KERNEL relax(volatile i64* keys, const u8* cost, int height, int width, int budget, int* changed) {
    PIXEL_OF(height, width);
    const i64 before = keys[i];
    i64 best = before;
    for (int row = clamp(y - 1, 0, height); row <= clamp(y + 1, 0, height - 1); row++)
        for (int column = clamp(x - 1, 0, width); column <= clamp(x + 1, 0, width - 1); column++) {
            const i64 key = keys[(i64)row * width + column];
            if (key == UNREACHED) continue;
            const i64 offer = key + ((i64)(cost[i] * (row == y || column == x ? 2 : 3)) << 32);
            if (offer < best && offer >> 32 <= budget) best = offer;
        }
    if (best < before) {
        keys[i] = best;
        *changed = 1;
    }
}
