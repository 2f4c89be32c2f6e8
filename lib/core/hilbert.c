#include "core/hilbert.h"

#include "core/numeric.h"

#include <stdbool.h>

/* The curve leaves a square at the corner that is next to its entry along `axis`. It enters at the
 * lowest corner, or at the highest one if it is reversed. */
typedef struct {
    int64_t low[2], side;
    int axis;
    bool reversed;
} square;

static square square_about(const int64_t count[2]) {
    square whole = {.side = 1};
    while (whole.side < tlrs_max(count[0], count[1])) whole.side *= 2;
    return whole;
}

/* The curve turns aside in the first quarter, runs along the far two, and turns back in the last.
 */
static square quarter_of(const square *whole, int quarter) {
    const bool far_along = quarter >= 2, far_across = quarter == 1 || quarter == 2;
    square part = {{whole->low[0], whole->low[1]},
                   whole->side / 2,
                   far_across ? whole->axis : !whole->axis,
                   whole->reversed != (quarter == 3)};
    if (far_along != whole->reversed) part.low[whole->axis] += part.side;
    if (far_across != whole->reversed) part.low[!whole->axis] += part.side;
    return part;
}

static int64_t places_in(const square *part, const int64_t count[2]) {
    return tlrs_max(0, tlrs_min(part->side, count[0] - part->low[0])) *
           tlrs_max(0, tlrs_min(part->side, count[1] - part->low[1]));
}

static bool holds(const square *part, const int64_t at[2]) {
    return at[0] >= part->low[0] && at[0] < part->low[0] + part->side && at[1] >= part->low[1] &&
           at[1] < part->low[1] + part->side;
}

int64_t tlrs_hilbert_number(const int64_t count[2], const int64_t at[2]) {
    int64_t number = 0;
    for (square whole = square_about(count), part; whole.side > 1; whole = part) {
        part = quarter_of(&whole, 0);
        for (int quarter = 1; quarter < 4 && !holds(&part, at); quarter++) {
            number += places_in(&part, count);
            part = quarter_of(&whole, quarter);
        }
    }
    return number;
}

void tlrs_hilbert_place(const int64_t count[2], int64_t number, int64_t at[2]) {
    square whole = square_about(count);
    for (square part; whole.side > 1; whole = part) {
        part = quarter_of(&whole, 0);
        for (int quarter = 1; quarter < 4 && number >= places_in(&part, count); quarter++) {
            number -= places_in(&part, count);
            part = quarter_of(&whole, quarter);
        }
    }
    at[0] = whole.low[0];
    at[1] = whole.low[1];
}
