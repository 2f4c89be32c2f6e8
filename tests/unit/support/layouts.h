/* Station layouts for tests. */
#ifndef TESTS_LAYOUTS_H
#define TESTS_LAYOUTS_H

#include "core/survey.h"

/* From the origin, at z = 0, with x running fastest. */
tlrs_stations layout_grid(int64_t nx, double dx, int64_t ny, double dy);

/* Turns the stations about the origin and moves them to coordinates the size of UTM's. */
void layout_move_to_map(tlrs_stations *stations, double degrees);

/* Moves each station by up to `metres` in x and in y. */
void layout_jitter(tlrs_stations *stations, double metres);

/* A copy in random order, whose station i is number (*origin)[i] of the original. */
tlrs_stations layout_shuffled(const tlrs_stations *stations, int64_t **origin);

#endif
