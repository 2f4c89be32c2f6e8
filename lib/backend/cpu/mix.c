#include "backend/cpu/parts.h"

#include <math.h>
#include <string.h>

enum { RUN = 512, SAMPLES_A_TASK = 16 };

typedef struct {
    float least, most;
} bounds;

/* Signals that are contiguous in every block. */
typedef struct {
    int64_t first, count;
    bounds edge, centre;
} run;

static bounds bounds_of(const float *values, int64_t count) {
    bounds found = {INFINITY, -INFINITY};
    for (const float *value = values; value < values + count; value++) {
        found.least = *value < found.least ? *value : found.least;
        found.most = *value > found.most ? *value : found.most;
    }
    return found;
}

static int64_t position(const tlrs_mix *mix, const tlrs_block *block, int64_t signal) {
    return signal / mix->width * block->pitch + signal % mix->width;
}

TLRS_VECTORISED static void mix_run(const tlrs_mix *mix, run signals, int64_t t) {
    const tlrs_window_tables *window = &mix->window;
    const float time = (float)t, *edge = window->edge ? window->edge + signals.first : NULL,
                *centre = window->centre ? window->centre + signals.first : NULL;
    const float after = time - signals.centre.least, before = signals.centre.most - time,
                longest_lag = after > before ? after : before;
    const bool closed = signals.edge.most <= (after < before ? -after : -before),
               open = !edge || (signals.edge.least - longest_lag) * window->steepness >= 1;
    float sum[RUN];
    memset(sum, 0, (size_t)signals.count * sizeof *sum);
    for (const tlrs_term *term = mix->terms; term < mix->terms + TLRS_MOST_TERMS; term++) {
        const float *row = tlrs_term_row(term, mix->traces, t),
                    gain = term->gain + (open ? term->window_gain : 0);
        if (!row) continue;
        row += position(mix, &term->of, signals.first);
        const bool tapered = term->window_gain != 0 && !closed && !open;
        if (tapered && centre)
            for (int64_t i = 0; i < signals.count; i++)
                sum[i] += (gain + term->window_gain * tlrs_window_at(edge[i], window->steepness,
                                                                     fabsf(time - centre[i]))) *
                          row[i];
        else if (tapered)
            for (int64_t i = 0; i < signals.count; i++)
                sum[i] += (gain + term->window_gain *
                                      tlrs_window_at(edge[i], window->steepness, longest_lag)) *
                          row[i];
        else if (gain != 0)
            for (int64_t i = 0; i < signals.count; i++) sum[i] += gain * row[i];
    }
    for (int64_t i = 0; mix->trace_weight && i < signals.count; i++)
        sum[i] *= mix->trace_weight[(signals.first + i) / mix->width];
    for (int64_t i = 0; mix->from_centre && centre && i < signals.count; i++)
        if (tlrs_precedes(time, centre[i])) sum[i] = 0;
    float *out = mix->out.values + (t - mix->out.samples.first) * mix->traces * mix->out.pitch;
    memcpy(out + position(mix, &mix->out, signals.first), sum, (size_t)signals.count * sizeof *sum);
}

void tlrs_cpu_mix(tlrs_device *device, const tlrs_mix *mix) {
    (void)device;
    const tlrs_window_tables *window = &mix->window;
    const tlrs_span samples = mix->out.samples;
    bool contiguous = mix->out.pitch == mix->width;
    for (int i = 0; i < TLRS_MOST_TERMS; i++)
        contiguous =
            contiguous && (!mix->terms[i].of.values || mix->terms[i].of.pitch == mix->width);
    const int64_t signals = mix->traces * mix->width,
                  stretch = contiguous ? tlrs_max(1, signals) : mix->width;
    const int64_t cuts = tlrs_ceil_div(stretch, RUN), runs = signals / stretch * cuts;
#pragma omp parallel for collapse(2) if (signals * samples.count > 1 << 15)
    for (int64_t start = 0; start < samples.count; start += SAMPLES_A_TASK)
        for (int64_t i = 0; i < runs; i++) {
            run part = {.first = i / cuts * stretch + i % cuts * RUN,
                        .count = tlrs_min(RUN, stretch - i % cuts * RUN)};
            if (window->edge) part.edge = bounds_of(window->edge + part.first, part.count);
            if (window->centre) part.centre = bounds_of(window->centre + part.first, part.count);
            for (int64_t row = start; row < tlrs_min(samples.count, start + SAMPLES_A_TASK); row++)
                mix_run(mix, part, samples.first + row);
        }
}
