#include "io/picture/picture.h"

#include "core/neighbours.h"
#include "core/scratch.h"

#include <stdio.h>

enum { LEFT = 120, TOP = 56, WIDTH = 800, HEIGHT = 640, RIGHT = 180, BOTTOM = 70 };
enum { TICK = 6, GAP = 6, BAR_WIDTH = 18, MOST_RANKED = 1 << 20, TEXT_LENGTH = 32 };

/* The ends of the grey scale: about 0, unless all values are positive, as in a velocity model. */
static tlrs_status find_range(tlrs_pool *scratch, const tlrs_picture *picture, double range[2],
                              tlrs_error *err) {
    const int64_t size = picture->across.count * picture->down.count;
    double *sizes, least = INFINITY;
    int64_t seen = 0;
    TLRS_ALLOC(scratch, sizes, tlrs_min(size, MOST_RANKED), err);
    for (int64_t i = 0; i < size; i++) {
        least = fmin(least, picture->values[i]);
        if (picture->values[i] == 0) continue;
        /* Beyond the limit, keep an even random sample. */
        const uint64_t slot =
            seen < MOST_RANKED ? (uint64_t)seen : tlrs_random_bits(0, (uint64_t)i) % (uint64_t)seen;
        if (slot < MOST_RANKED) sizes[slot] = fabsf(picture->values[i]);
        seen++;
    }
    range[1] =
        seen ? tlrs_quantile(sizes, tlrs_min(seen, MOST_RANKED), picture->percentile / 100) : 1;
    range[0] = least > 0 && least < range[1] ? least : -range[1];
    return TLRS_OK;
}

/* Where a pixel's centre lies along an axis, in samples. */
static double position(int pixel, int pixels, int64_t count) {
    return fmin(fmax((pixel + 0.5) * (double)count / pixels - 0.5, 0), (double)count - 1);
}

static uint8_t grey_of(double share) {
    return (uint8_t)lround(TLRS_WHITE * (1 - fmin(fmax(share, 0), 1)));
}

/* Each pixel takes the nearest trace, and interpolates along it. */
static void draw_values(tlrs_frame frame, const tlrs_picture *picture, const double range[2]) {
    const int64_t length = picture->down.count;
    for (int x = 0; x < frame.width; x++) {
        const float *trace =
            picture->values + llround(position(x, frame.width, picture->across.count)) * length;
        for (int y = 0; y < frame.height; y++) {
            const double at = position(y, frame.height, length), weight = at - floor(at);
            const double value =
                (1 - weight) * trace[(int64_t)at] + weight * trace[(int64_t)ceil(at)];
            tlrs_canvas_fill(frame.canvas, frame.left + x, frame.top + y, 1, 1,
                             grey_of((value - range[0]) / (range[1] - range[0])));
        }
    }
}

/* The step is 1, 2 or 5 times a power of ten, and gives at most 7 ticks. */
static double tick_step(double extent) {
    const double power = pow(10, floor(log10(extent / 7)));
    for (int factor = 1; factor <= 5; factor += factor == 1 ? 1 : 3)
        if (extent / (factor * power) <= 7) return factor * power;
    return 10 * power;
}

static void draw_ticks(tlrs_frame frame, const tlrs_picture_axis *axis, bool across) {
    const double extent = axis->last - axis->first, count = (double)axis->count;
    const double step = extent != 0 ? tick_step(fabs(extent)) : 1;
    const double lowest = ceil(fmin(axis->first, axis->last) / step - 1e-6);
    for (int tick = 0; tick <= 7; tick++) {
        const double value = extent != 0 ? (lowest + tick) * step + 0.0 : axis->first;
        const double share = extent != 0 ? (value - axis->first) / extent : 0;
        if (fabs(share - 0.5) > 0.5 + 1e-6) break;
        const int at = (int)((count > 0 ? (share * (count - 1) + 0.5) / count : share) *
                             (across ? frame.width : frame.height));
        char text[TEXT_LENGTH];
        snprintf(text, sizeof text, "%.8g", value);
        if (across) {
            tlrs_canvas_fill(frame.canvas, frame.left + at, frame.top + frame.height, 1, TICK,
                             TLRS_BLACK);
            tlrs_canvas_write(frame.canvas, frame.left + at, frame.top + frame.height + TICK + GAP,
                              0.5, text);
        } else {
            tlrs_canvas_fill(frame.canvas, frame.left - TICK, frame.top + at, TICK, 1, TLRS_BLACK);
            tlrs_canvas_write(frame.canvas, frame.left - TICK - GAP,
                              frame.top + at - TLRS_LETTER_HEIGHT / 2, 1, text);
        }
    }
}

void tlrs_picture_draw_axes(tlrs_frame frame, const tlrs_picture *picture) {
    const tlrs_canvas *canvas = frame.canvas;
    const int heading = frame.top - 5 * TLRS_LETTER_HEIGHT / 2,
              middle = frame.left + frame.width / 2;
    tlrs_canvas_fill(canvas, frame.left - 1, frame.top - 1, frame.width + 2, frame.height + 2,
                     TLRS_BLACK);
    tlrs_canvas_fill(canvas, frame.left, frame.top, frame.width, frame.height, TLRS_WHITE);
    draw_ticks(frame, &picture->across, true);
    draw_ticks(frame, &picture->down, false);
    tlrs_canvas_write(canvas, middle, heading, 0.5, picture->title);
    tlrs_canvas_write(canvas, frame.left - TICK - GAP, heading, 1, picture->down.label);
    tlrs_canvas_write(canvas, middle, frame.top + frame.height + BOTTOM - 2 * TLRS_LETTER_HEIGHT,
                      0.5, picture->across.label);
}

void tlrs_picture_draw(tlrs_frame frame, const tlrs_picture *picture, const double range[2]) {
    tlrs_picture_draw_axes(frame, picture);
    draw_values(frame, picture, range);
}

static double pixel_of(const tlrs_picture_axis *axis, double value, int pixels) {
    return fmin(fmax((value - axis->first) / (axis->last - axis->first), 0), 1) * (pixels - 1);
}

void tlrs_picture_plot(tlrs_frame frame, const tlrs_picture *picture, int64_t count,
                       const double *across, const double *down, bool joined, uint8_t grey) {
    for (int64_t i = 0; i < count; i++) {
        const int64_t from = joined && i > 0 ? i - 1 : i;
        const double x = pixel_of(&picture->across, across[from], frame.width),
                     y = pixel_of(&picture->down, down[from], frame.height),
                     dx = pixel_of(&picture->across, across[i], frame.width) - x,
                     dy = pixel_of(&picture->down, down[i], frame.height) - y;
        const int steps = 1 + (int)fmax(fabs(dx), fabs(dy));
        for (int step = 0; step <= steps; step++)
            tlrs_canvas_fill(frame.canvas, frame.left + (int)(x + dx * step / steps) - 1,
                             frame.top + (int)(y + dy * step / steps) - 1, 3, 3, grey);
    }
}

static void draw_scale(const tlrs_canvas *canvas, const double range[2], double scale) {
    const int left = LEFT + WIDTH + 4 * GAP;
    tlrs_canvas_fill(canvas, left - 1, TOP - 1, BAR_WIDTH + 2, HEIGHT + 2, TLRS_BLACK);
    for (int y = 0; y < HEIGHT; y++)
        tlrs_canvas_fill(canvas, left, TOP + y, BAR_WIDTH, 1, grey_of(1 - y / (HEIGHT - 1.0)));
    for (int mark = 0; mark <= 2; mark++) {
        char text[TEXT_LENGTH];
        snprintf(text, sizeof text, "%.4g", scale * (mark * range[0] + (2 - mark) * range[1]) / 2);
        tlrs_canvas_write(canvas, left + BAR_WIDTH + GAP,
                          TOP + (mark * HEIGHT - TLRS_LETTER_HEIGHT) / 2, 0, text);
    }
}

tlrs_status tlrs_picture_save(const tlrs_picture *picture, const char *path, double *clip,
                              tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_canvas canvas = {LEFT + WIDTH + RIGHT, TOP + HEIGHT + BOTTOM, NULL};
    double range[2];
    TLRS_TRY(find_range(scratch, picture, range, err));
    *clip = picture->scale * range[1];
    TLRS_ALLOC(scratch, canvas.pixels, canvas.width * canvas.height, err);
    tlrs_canvas_fill(&canvas, 0, 0, canvas.width, canvas.height, TLRS_WHITE);
    tlrs_picture_draw((tlrs_frame){&canvas, LEFT, TOP, WIDTH, HEIGHT}, picture, range);
    draw_scale(&canvas, range, picture->scale);
    return tlrs_canvas_save(&canvas, path, err);
}
