/* Numbers the places of a rectangle along Hilbert's curve, so that every run of numbers is a
 * compact patch. The curve is that of the least square of side 2^k about the rectangle, less the
 * places outside it. A line keeps its order. */
#ifndef TLRS_CORE_HILBERT_H
#define TLRS_CORE_HILBERT_H

#include <stdint.h>

/* Each is the other's inverse, for a rectangle of count[0] by count[1] places. */
int64_t tlrs_hilbert_number(const int64_t count[2], const int64_t at[2]);
void tlrs_hilbert_place(const int64_t count[2], int64_t number, int64_t at[2]);

#endif
