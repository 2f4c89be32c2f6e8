/* The focal points of a run, and the order in which it takes them. They are a list, or a grid of
 * which only the axes are kept.
 *
 * A grid is cut into layers of a few depths. A segment is a layer's part of one image trace. Its
 * points are solved in turn, so that each can start from the one before. The segments of a layer
 * follow Hilbert's curve, so a batch of them is a compact patch, with like windows and few
 * traveltime cells. Points are numbered segment by segment. Each point of a list is a segment of
 * its own. */
#ifndef TLRS_SURVEY_FOCAL_POINTS_H
#define TLRS_SURVEY_FOCAL_POINTS_H

#include "io/text/grid.h"

enum { TLRS_LONGEST_SEGMENT = 8 };

typedef enum {
    TLRS_ALONG_CURVE, /* with a layer at each depth */
    TLRS_IN_SEGMENTS,
    TLRS_ROW_BY_ROW /* at each depth, for progress that was saved in this order */
} tlrs_grid_order;

typedef struct {
    const char *name; /* for messages: the file, or the option */
    int64_t count;
    double *xyz; /* [count][3]; NULL for a grid */
    tlrs_grid grid;
    tlrs_grid_order order;
} tlrs_points;

/* A segment is as long as leaves enough of them to fill the batches. That follows from the grid
 * alone, so a result does not depend on the batch, the ranks or the device. */
int64_t tlrs_segment_count(const tlrs_points *points);

/* The points of the segments before this one, which may be the count of them. */
int64_t tlrs_points_before(const tlrs_points *points, int64_t segment);

/* The first segments are the longest, and the others are shorter by one. */
static inline int64_t tlrs_segment_length(const tlrs_points *points, int64_t segment) {
    return tlrs_points_before(points, segment + 1) - tlrs_points_before(points, segment);
}

int64_t tlrs_segment_of(const tlrs_points *points, int64_t point);

/* Between a grid's point and its place along each axis. */
void tlrs_points_place(const tlrs_points *points, int64_t point, int64_t at[3]);
int64_t tlrs_points_number(const tlrs_points *points, const int64_t at[3]);

/* The linear index, as in an image, of a grid's point. */
int64_t tlrs_points_index(const tlrs_points *points, int64_t point);

/* Those of a segment's points, which follow one another. */
static inline tlrs_span tlrs_segment_indices(const tlrs_points *points, int64_t segment) {
    return (tlrs_span){tlrs_points_index(points, tlrs_points_before(points, segment)),
                       tlrs_segment_length(points, segment)};
}

void tlrs_points_at(const tlrs_points *points, int64_t point, double xyz[3]);

/* The points that bound all others: a list's own, the 8 corners of a grid, or 4 at each x of a grid
 * along a crooked line. */
int64_t tlrs_points_outer_count(const tlrs_points *points);
int64_t tlrs_points_outer_number(const tlrs_points *points, int64_t which);

static inline void tlrs_points_outer(const tlrs_points *points, int64_t which, double xyz[3]) {
    tlrs_points_at(points, tlrs_points_outer_number(points, which), xyz);
}

#endif
