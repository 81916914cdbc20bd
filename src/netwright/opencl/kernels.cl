// The stages of imaging/thresholding.py. Every launch has one dimension, which is all that some devices offer, and
// every kernel is right for groups of any size, down to 1.

#define LEVELS 256

// The column and row of a cell in a table. The two types differ on purpose: LLVM merges a division and a remainder of
// one type into an instruction that Oclgrind lacks.
uint2 place_of(size_t cell, uint columns)
{
    return (uint2)((uint)cell % columns, (uint)(cell / columns));
}

// Each group counts one channel over its own share of the pixels.
kernel void count_levels(global const uchar *pixels, global uint *group_counts, uint pixel_count, uint channels)
{
    local uint counts[LEVELS];
    const uint item = get_local_id(0), items = get_local_size(0), group = get_group_id(0);
    const uint2 place = place_of(get_group_id(0), channels);
    const uint channel = place.x, shares = get_num_groups(0) / channels;
    const uint share = (pixel_count + shares - 1) / shares;
    const uint start = place.y * share, end = min(start + share, pixel_count);

    for (uint level = item; level < LEVELS; level += items)
        counts[level] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = start + item; at < end; at += items)
        atomic_inc(&counts[pixels[at * channels + channel]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint level = item; level < LEVELS; level += items)
        group_counts[group * LEVELS + level] = counts[level];
}

// An item for each level of each channel.
kernel void add_counts(global const uint *group_counts, global uint *totals, uint shares, uint bins)
{
    const uint bin = get_global_id(0);
    if (bin >= bins)
        return;
    uint total = 0;
    for (uint share = 0; share < shares; share++)
        total += group_counts[share * bins + bin];
    totals[bin] = total;
}

// An item for each pixel.
kernel void select_levels(global const uchar *pixels, global const uchar *levels, global uchar *ink,
                          uint pixel_count, uint channels)
{
    const uint at = get_global_id(0);
    if (at >= pixel_count)
        return;
    uchar is_ink = 0;
    for (uint channel = 0; channel < channels; channel++)
        is_ink |= levels[channel * LEVELS + pixels[at * channels + channel]];
    ink[at] = is_ink;
}

uint2 with_square(uint level)
{
    return (uint2)(level, level * level);
}

// An item slides a window down RUN rows of one column. `width` includes the frame, and `height` does not.
kernel void sum_columns(global const uchar *framed, global uint2 *sums, uint width, uint height, uint window)
{
    const uint2 place = place_of(get_global_id(0), width);
    const uint x = place.x, top = place.y * RUN;
    if (top >= height)
        return;
    uint2 sum = 0;
    for (uint y = top; y < top + window - 1; y++)
        sum += with_square(framed[y * width + x]);
    for (uint y = top; y < min(top + RUN, height); y++) {
        sum += with_square(framed[(y + window - 1) * width + x]);
        sums[y * width + x] = sum;
        sum -= with_square(framed[y * width + x]);
    }
}

// An item slides a window along RUN pixels of one row. Neither `width` nor `height` includes the frame.
kernel void judge_windows(global const uchar *framed, global const uint2 *column_sums, global const uint *limits,
                          global uchar *ink, uint width, uint height, uint window, float mean_factor)
{
    const uint2 place = place_of(get_global_id(0), (width + RUN - 1) / RUN);
    const uint left = place.x * RUN, y = place.y;
    if (y >= height)
        return;
    const uint framed_width = width + window - 1, radius = window / 2;
    global const uint2 *columns = column_sums + y * framed_width;
    global const uchar *row = framed + (y + radius) * framed_width + radius;
    uint2 sum = 0;
    for (uint x = left; x < left + window - 1; x++)
        sum += columns[x];
    for (uint x = left; x < min(left + RUN, width); x++) {
        sum += columns[x + window - 1];
        // The sum is below 2^24, and OpenCL rounds a product exactly as the host does.
        const uint mean = (uint)((float)sum.x * mean_factor);
        if (mean < LEVELS) // or else the columns were never summed, and the pixel stays marked as unwritten
            ink[y * width + x] = sum.y >= limits[mean * LEVELS + row[x]];
        sum -= columns[x];
    }
}
