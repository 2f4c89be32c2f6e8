#include "problems/check/report.h"

#include "core/neighbours.h"
#include "core/scratch.h"
#include "io/picture/picture.h"

enum { LEFT = 120, TOP = 56, WIDTH = 420, HEIGHT = 360, RIGHT = 20, BOTTOM = 80, GREY = 160 };
enum { COLUMNS = 3, ROWS = 2 };
static const double CLIP = 0.99, LOWEST_DECIBELS = -60;

static tlrs_frame panel(const tlrs_canvas *canvas, int row, int column) {
    return (tlrs_frame){canvas, LEFT + column * (LEFT + WIDTH), TOP + row * (TOP + HEIGHT + BOTTOM),
                        WIDTH, HEIGHT};
}

/* Of a trace of the first shot. It is positive on the side of the farthest one. */
static double signed_offset(const tlrs_survey *survey, const tlrs_sample_choice *choice,
                            int64_t trace) {
    const double *xyz = survey->receivers.xyz, *shot = xyz + 3 * choice->stations[0],
                 *here = xyz + 3 * choice->receivers[trace],
                 *farthest = xyz + 3 * choice->receivers[choice->traces - 1];
    double along = 0;
    for (int axis = 0; axis < 2; axis++)
        along += (here[axis] - shot[axis]) * (farthest[axis] - shot[axis]);
    return along < 0 ? -choice->offsets[trace] : choice->offsets[trace];
}

/* Each column of pixels shows the trace of the nearest offset. */
static tlrs_status draw_gather(tlrs_frame frame, const char *title, const tlrs_shot_tests *tests,
                               const double *traces, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const tlrs_survey *survey = tests->spectrum.survey;
    const tlrs_sample_choice *choice = &tests->sample.choice;
    const int64_t nt = survey->sampling.nt;
    double first = 0, last = 0, *sizes;
    float *values;
    TLRS_ALLOC(scratch, values, WIDTH * nt, err);
    TLRS_ALLOC(scratch, sizes, choice->traces * nt, err);
    for (int64_t i = 0; i < choice->traces; i++) {
        first = fmin(first, signed_offset(survey, choice, i));
        last = fmax(last, signed_offset(survey, choice, i));
    }
    for (int64_t i = 0; i < choice->traces * nt; i++) sizes[i] = fabs(traces[i]);
    const double gain = tlrs_ratio(1, tlrs_quantile(sizes, choice->traces * nt, CLIP));
    for (int64_t x = 0; x < WIDTH; x++) {
        const double offset = first + (last - first) * (double)x / (WIDTH - 1);
        int64_t nearest = 0;
        for (int64_t i = 1; i < choice->traces; i++)
            if (fabs(signed_offset(survey, choice, i) - offset) <
                fabs(signed_offset(survey, choice, nearest) - offset))
                nearest = i;
        for (int64_t t = 0; t < nt; t++)
            values[x * nt + t] = (float)(gain * traces[nearest * nt + t]);
    }
    const tlrs_picture picture = {
        .title = title,
        .across = {"offset (m)", WIDTH, first, last},
        .down = {"time (s)", nt, 0, (double)(nt - 1) * survey->sampling.dt},
        .values = values};
    tlrs_picture_draw(frame, &picture, (double[]){-1, 1});
    return TLRS_OK;
}

static void draw_energies(tlrs_frame frame, const tlrs_shot_tests *tests) {
    const tlrs_sample_choice *choice = &tests->sample.choice;
    const int64_t count = choice->shots * choice->traces;
    double peak = 0, farthest = 0;
    for (int64_t i = 0; i < count; i++) {
        peak = fmax(peak, fmax(tests->energy[i], tests->reciprocal[i]));
        farthest = fmax(farthest, choice->offsets[i]);
    }
    const tlrs_picture axes = {.title = "energy (reciprocals in grey)",
                               .across = {"offset (m)", 0, 0, farthest},
                               .down = {"dB", 0, 5, LOWEST_DECIBELS}};
    tlrs_picture_draw_axes(frame, &axes);
    for (int own = 0; own < 2; own++) {
        for (int64_t i = 0; i < count; i++)
            tests->sorted[i] =
                10 * log10(tlrs_ratio((own ? tests->energy : tests->reciprocal)[i], peak) + 1e-12);
        tlrs_picture_plot(frame, &axes, count, choice->offsets, tests->sorted, false,
                          own ? TLRS_BLACK : GREY);
    }
}

/* The grey line is where a sound R is level, or the most that it reaches. */
static void draw_curve(tlrs_frame frame, tlrs_picture axes, int64_t count, const double *hertz,
                       const double *values, double line) {
    axes.across = (tlrs_picture_axis){"frequency (Hz)", 0, 0, hertz[count - 1]};
    tlrs_picture_draw_axes(frame, &axes);
    tlrs_picture_plot(frame, &axes, 2, (double[]){0, hertz[count - 1]}, (double[]){line, line},
                      true, GREY);
    tlrs_picture_plot(frame, &axes, count, hertz, values, true, TLRS_BLACK);
}

static void write_verdicts(tlrs_frame frame, const tlrs_findings *findings) {
    static const char *const words[] = {
        [TLRS_UNTESTED] = "not tested", [TLRS_ABSENT] = "no", [TLRS_FOUND] = "found"};
    for (int fault = 0; fault < TLRS_FAULT_COUNT; fault++) {
        const int top = frame.top + 3 * fault * TLRS_LETTER_HEIGHT;
        if (tlrs_is_found(findings, fault))
            tlrs_canvas_fill(frame.canvas, frame.left - 10, top - 10, frame.width,
                             TLRS_LETTER_HEIGHT + 20, 205);
        tlrs_canvas_write(frame.canvas, frame.left, top, 0, tlrs_fault_name(fault));
        tlrs_canvas_write(frame.canvas, frame.left + 2 * frame.width / 3, top, 0,
                          words[findings->verdicts[fault]]);
    }
}

tlrs_status tlrs_check_draw(const char *path, const tlrs_survey *survey,
                            const tlrs_shot_tests *tests, const double *norms,
                            const tlrs_findings *findings, tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    tlrs_canvas canvas = {COLUMNS * (LEFT + WIDTH) + RIGHT, ROWS * (TOP + HEIGHT + BOTTOM), NULL};
    const int64_t count = survey->bin_count;
    double *hertz, *scaled, peak = 1;
    TLRS_ALLOC(scratch, canvas.pixels, canvas.width * canvas.height, err);
    TLRS_ALLOC(scratch, hertz, count, err);
    TLRS_ALLOC(scratch, scaled, count, err);
    tlrs_canvas_fill(&canvas, 0, 0, canvas.width, canvas.height, TLRS_WHITE);
    for (int64_t i = 0; i < count; i++) {
        hertz[i] = tlrs_bin_frequency(&survey->sampling, survey->bins[i]);
        scaled[i] = fabs(findings->scale) * norms[i];
        peak = fmax(peak, scaled[i]);
    }
    write_verdicts(panel(&canvas, 0, 2), findings);
    draw_curve(panel(&canvas, 1, 2),
               (tlrs_picture){.title = "largest singular value", .down = {"", 0, 1.1 * peak, 0}},
               count, hertz, scaled, 1);
    if (tests->obstacle) return tlrs_canvas_save(&canvas, path, err);
    TLRS_TRY(draw_gather(panel(&canvas, 0, 0), "the middle shot", tests, tests->sample.data, err));
    TLRS_TRY(draw_gather(panel(&canvas, 0, 1), "surface multiples it would have", tests,
                         tests->sample.multiples, err));
    draw_energies(panel(&canvas, 1, 0), tests);
    draw_curve(
        panel(&canvas, 1, 1),
        (tlrs_picture){.title = "smoothed spectrum", .down = {"dB", 0, 5, LOWEST_DECIBELS / 2}},
        count, hertz, tests->level, 0);
    return tlrs_canvas_save(&canvas, path, err);
}
