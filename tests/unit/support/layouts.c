#include "layouts.h"

#include "harness.h"

#include <math.h>

tlrs_stations layout_grid(int64_t nx, double dx, int64_t ny, double dy) {
    tlrs_stations grid = {nx * ny, test_alloc(3 * nx * ny, sizeof(double))};
    for (int64_t i = 0; i < grid.count; i++) {
        int64_t row = i / nx;
        grid.xyz[3 * i] = dx * (double)(i % nx);
        grid.xyz[3 * i + 1] = dy * (double)row;
    }
    return grid;
}

void layout_move_to_map(tlrs_stations *stations, double degrees) {
    double cosine = cos(degrees * M_PI / 180), sine = sin(degrees * M_PI / 180);
    for (int64_t i = 0; i < stations->count; i++) {
        double *xyz = stations->xyz + 3 * i, x = xyz[0], y = xyz[1];
        xyz[0] = 512345.6 + cosine * x - sine * y;
        xyz[1] = 6712345.7 + sine * x + cosine * y;
    }
}

void layout_jitter(tlrs_stations *stations, double metres) {
    for (int64_t i = 0; i < stations->count; i++)
        for (int axis = 0; axis < 2; axis++) stations->xyz[3 * i + axis] += metres * test_random();
}

tlrs_stations layout_shuffled(const tlrs_stations *stations, int64_t **origin) {
    int64_t count = stations->count, *from = test_alloc(count, sizeof *from);
    for (int64_t i = 0; i < count; i++) {
        int64_t other = (int64_t)(fabs(test_random()) * (double)(i + 1));
        from[i] = from[other];
        from[other] = i;
    }
    tlrs_stations copy = {count, test_alloc(3 * count, sizeof(double))};
    for (int64_t i = 0; i < 3 * count; i++) copy.xyz[i] = stations->xyz[3 * from[i / 3] + i % 3];
    *origin = from;
    return copy;
}
