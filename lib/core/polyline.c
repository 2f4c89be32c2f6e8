#include "core/polyline.h"

#include <math.h>

tlrs_status tlrs_polyline_make(tlrs_pool *pool, const tlrs_stations *points, tlrs_polyline *line,
                               tlrs_error *err) {
    line->count = 0;
    TLRS_ALLOC(pool, line->xy, points->count, err);
    TLRS_ALLOC(pool, line->distance, points->count, err);
    for (const double *at = points->xyz; at < points->xyz + 3 * points->count; at += 3) {
        const int64_t n = line->count;
        if (n > 0) {
            line->distance[n] = line->distance[n - 1] +
                                hypot(at[0] - line->xy[n - 1][0], at[1] - line->xy[n - 1][1]);
            if (line->distance[n] == line->distance[n - 1]) continue;
        }
        line->xy[n][0] = at[0];
        line->xy[n][1] = at[1];
        line->count++;
    }
    return TLRS_OK;
}

void tlrs_polyline_at(const tlrs_polyline *line, double along, double left, double xy[2]) {
    int64_t low = 0, high = line->count - 1;
    while (high - low > 1) {
        const int64_t middle = (low + high) / 2;
        *(line->distance[middle] <= along ? &low : &high) = middle;
    }
    const double *from = line->xy[low], *to = line->xy[high];
    const double length = line->distance[high] - line->distance[low];
    const double x = (to[0] - from[0]) / length, y = (to[1] - from[1]) / length;
    along -= line->distance[low];
    xy[0] = from[0] + along * x - left * y;
    xy[1] = from[1] + along * y + left * x;
}
