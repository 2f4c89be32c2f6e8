#include "problems/srme/record_end.h"

/* Subtracting adds energy where the data hold less than half of the prediction. Noise does that
 * too, so the data must also be the weaker. */
int64_t tlrs_empty_samples(const tlrs_matching *matching, const tlrs_short_filter *filter) {
    const int64_t nt = matching->nt;
    double recorded = 0, predicted = 0, shared = 0, most_added = 0;
    int64_t empty = 0;
    for (int64_t t = nt - 1; 4 * t >= 3 * nt; t--) {
        for (int64_t trace = 0; trace < matching->shots * matching->traces; trace++) {
            const double data = matching->data[trace * nt + t];
            double multiple = 0;
            for (int64_t lag = -filter->reach; lag <= filter->reach; lag++) {
                const int64_t from = t - lag * filter->step;
                if (from >= 0 && from < nt)
                    multiple -=
                        filter->taps[filter->reach + lag] * matching->multiples[trace * nt + from];
            }
            recorded += data * data;
            predicted += multiple * multiple;
            shared += data * multiple;
        }
        if (predicted - 2 * shared <= most_added || recorded > predicted) continue;
        most_added = predicted - 2 * shared;
        empty = nt - t;
    }
    return empty;
}

void tlrs_fade_before_end(tlrs_window *window, int64_t empty) {
    const tlrs_space *space = window->op.domain;
    window->tables.steepness = 1 / (float)empty;
    for (int64_t trace = 0; trace < space->traces; trace++)
        for (int64_t column = 0; column < space->width; column++)
            tlrs_window_set(window, trace, column, 0, (double)(space->samples.count - empty));
    tlrs_window_upload(window);
}
