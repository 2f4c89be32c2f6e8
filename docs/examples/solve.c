/* Compresses the matrix of waves between two lines of points, applies it, and solves with it. */
#include <complex.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <tlrseis.h>

enum { ROWS = 1200, COLUMNS = 800 };

static float complex a[COLUMNS][ROWS], x[COLUMNS], b[ROWS], found[COLUMNS];

static void check(tlrs_status status, const tlrs_error *err) {
    if (status == TLRS_OK) return;
    fprintf(stderr, "%s\n", err->text);
    exit(1);
}

int main(void) {
    for (int column = 0; column < COLUMNS; column++) {
        for (int row = 0; row < ROWS; row++) {
            const double distance = hypot(row - 200 - column, 100);
            a[column][row] = (float complex)(cexp(-0.3 * I * distance) / sqrt(distance));
        }
        x[column] = (float)exp(-pow((column - 400) / 40.0, 2));
    }

    const tlrs_setting compression[] = {{"tolerance", 1e-3}, {NULL, 0}};
    const tlrs_setting solver[] = {{"iterations", 20}, {NULL, 0}};
    tlrs_lowrank *matrix;
    tlrs_error err;
    double bytes, residual, misfit = 0;
    check(tlrs_lowrank_compress(ROWS, COLUMNS, (float *)a, ROWS, NULL, NULL, compression, &matrix,
                                &err),
          &err);
    check(tlrs_lowrank_query(matrix, "stored_bytes", &bytes, &err), &err);
    check(tlrs_lowrank_apply(matrix, TLRS_APPLY_FORWARD, 1, (float *)x, COLUMNS, (float *)b, ROWS,
                             &err),
          &err);
    check(tlrs_lowrank_solve(matrix, 1, (float *)b, ROWS, (float *)found, COLUMNS, solver,
                             &residual, NULL, &err),
          &err);
    tlrs_lowrank_free(matrix);

    for (int column = 0; column < COLUMNS; column++)
        misfit = fmax(misfit, cabsf(found[column] - x[column]));
    printf("tlrseis %s: %.0f times smaller, residual %.1e, largest error %.1e\n", tlrs_version(),
           (double)sizeof a / bytes, residual, misfit);
    return misfit < 1e-2 ? 0 : 1;
}
