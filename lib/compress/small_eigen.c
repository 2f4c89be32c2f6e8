/* Householder reflections make the matrix tridiagonal, phases make that real, and implicit QL steps
 * diagonalise it. Real and imaginary parts lie apart, so that every inner loop vectorises. */
#include "compress/small_eigen.h"

#include <complex.h>
#include <float.h>
#include <math.h>
#include <string.h>

enum { MOST_SWEEPS = 60 }; /* for one eigenvalue */
static const double NEGLIGIBLE =
    1e-200; /* A column of less energy is its own v, and does nothing. */

typedef struct {
    double *real, *imaginary;
} planes;

static planes planes_at(planes of, int64_t offset) {
    return (planes){of.real + offset, of.imaginary + offset};
}

static tlrs_c64 value_at(planes of, int64_t i) {
    return of.real[i] + I * of.imaginary[i];
}

/* y += factor x */
static inline void add_multiple(int64_t count, tlrs_c64 factor, planes x, planes y) {
    const double a = creal(factor), b = cimag(factor);
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        y.real[i] += a * x.real[i] - b * x.imaginary[i];
        y.imaginary[i] += a * x.imaginary[i] + b * x.real[i];
    }
}

/* Turns the column below diagonal entry k into the v of a reflection I - v v^H, and applies that to
 * the rest of the matrix. Gives the one entry that the column keeps. */
TLRS_VECTORISED static tlrs_c64 reflect(int64_t order, planes matrix, int64_t k) {
    const int64_t count = order - k - 1;
    const planes v = planes_at(matrix, k * order + k + 1), rest = planes_at(v, order);
    double parts[2][TLRS_SMALL_ORDER] = {{0}}, energy = 0, overlap = 0;
    const planes w = {parts[0], parts[1]};
    for (int64_t i = 0; i < count; i++)
        energy += v.real[i] * v.real[i] + v.imaginary[i] * v.imaginary[i];
    if (energy < NEGLIGIBLE) return 0;
    const double norm = sqrt(energy), first = cabs(value_at(v, 0)),
                 gain = 1 / sqrt(energy + norm * first);
    const tlrs_c64 shift = first > 0 ? value_at(v, 0) * (norm / first) : norm;
    v.real[0] += creal(shift), v.imaginary[0] += cimag(shift);
    for (int64_t i = 0; i < count; i++) v.real[i] *= gain, v.imaginary[i] *= gain;
    for (int64_t j = 0; j < count; j++)
        add_multiple(count, value_at(v, j), planes_at(rest, j * order), w);
    for (int64_t i = 0; i < count; i++)
        overlap += v.real[i] * w.real[i] + v.imaginary[i] * w.imaginary[i];
    add_multiple(count, -overlap / 2, v, w);
    for (int64_t j = 0; j < count; j++) {
        add_multiple(count, -conj(value_at(w, j)), v, planes_at(rest, j * order));
        add_multiple(count, -conj(value_at(v, j)), w, planes_at(rest, j * order));
    }
    return -shift;
}

/* One step with Wilkinson's shift on the rows from `first` to `last`. */
TLRS_VECTORISED static void sweep(int64_t order, int64_t first, int64_t last, double *diagonal,
                                  double *beside, double *vectors) {
    const double gap = (diagonal[first + 1] - diagonal[first]) / (2 * beside[first]);
    double lead = diagonal[last] - diagonal[first] +
                  beside[first] / (gap + copysign(sqrt(gap * gap + 1), gap));
    double sine = 1, cosine = 1, moved = 0;
    for (int64_t k = last - 1; k >= first; k--) {
        const double bulge = sine * beside[k], kept = cosine * beside[k];
        const double length = beside[k + 1] = sqrt(bulge * bulge + lead * lead);
        sine = length > 0 ? bulge / length : 0;
        cosine = length > 0 ? lead / length : 1;
        const double below = diagonal[k + 1] - moved,
                     mixed = (diagonal[k] - below) * sine + 2 * cosine * kept;
        moved = sine * mixed;
        diagonal[k + 1] = below + moved;
        lead = cosine * mixed - kept;
        double *a = vectors + k * order, *b = a + order;
#pragma omp simd
        for (int64_t i = 0; i < order; i++) {
            const double old = b[i];
            b[i] = sine * a[i] + cosine * old;
            a[i] = cosine * a[i] - sine * old;
        }
    }
    diagonal[first] -= moved;
    beside[first] = lead;
    beside[last] = 0;
}

static bool diagonalise(int64_t order, double *diagonal, double *beside, double *vectors) {
    double size = 0;
    memset(vectors, 0, (size_t)(order * order) * sizeof *vectors);
    for (int64_t k = 0; k < order; k++) {
        vectors[k * (order + 1)] = 1;
        if (!isfinite(diagonal[k] + beside[k])) return false;
        size = fmax(size, fabs(diagonal[k]) + beside[k]);
    }
    for (int64_t first = 0; first < order; first++)
        for (int sweeps = 0; fabs(beside[first]) > DBL_EPSILON * size; sweeps++) {
            int64_t last = first + 1;
            while (fabs(beside[last]) > DBL_EPSILON * size) last++;
            if (sweeps == MOST_SWEEPS) return false;
            sweep(order, first, last, diagonal, beside, vectors);
        }
    return true;
}

/* Applies the reflections to rows[entry][vector], the last one first. */
TLRS_VECTORISED static void reflect_back(int64_t order, planes reflections, planes rows) {
    for (int64_t k = order - 2; k >= 0; k--) {
        double parts[2][TLRS_SMALL_ORDER] = {{0}};
        const planes v = planes_at(reflections, k * order), overlaps = {parts[0], parts[1]};
        for (int64_t i = k + 1; i < order; i++)
            add_multiple(order, conj(value_at(v, i)), planes_at(rows, i * order), overlaps);
        for (int64_t i = k + 1; i < order; i++)
            add_multiple(order, -value_at(v, i), overlaps, planes_at(rows, i * order));
    }
}

static void rank_values(int64_t order, const double *values, int64_t *rising) {
    for (int64_t k = 0; k < order; k++) {
        int64_t place = k;
        for (; place > 0 && values[rising[place - 1]] > values[k]; place--)
            rising[place] = rising[place - 1];
        rising[place] = k;
    }
}

bool tlrs_small_eigen(int64_t order, tlrs_c64 *matrix, double *values, double *work) {
    const int64_t square = order * order;
    const planes whole = {work, work + square}, rows = planes_at(whole, 2 * square);
    double *vectors = work + 4 * square, diagonal[TLRS_SMALL_ORDER] = {0},
           beside[TLRS_SMALL_ORDER] = {0};
    tlrs_c64 phases[TLRS_SMALL_ORDER] = {1};
    int64_t rising[TLRS_SMALL_ORDER] = {0};
    for (int64_t k = 0; k < order; k++)
        for (int64_t i = k; i < order; i++) {
            const double imaginary = i == k ? 0 : cimag(matrix[k * order + i]);
            whole.real[k * order + i] = whole.real[i * order + k] = creal(matrix[k * order + i]);
            whole.imaginary[i * order + k] = -imaginary;
            whole.imaginary[k * order + i] = imaginary;
        }
    for (int64_t k = 0; k + 1 < order; k++) {
        const tlrs_c64 entry = reflect(order, whole, k);
        beside[k] = cabs(entry);
        phases[k + 1] = beside[k] > 0 ? phases[k] * entry / beside[k] : 1;
    }
    for (int64_t k = 0; k < order; k++) diagonal[k] = whole.real[k * (order + 1)];
    if (!diagonalise(order, diagonal, beside, vectors)) return false;
    rank_values(order, diagonal, rising);
    for (int64_t i = 0; i < order; i++)
        for (int64_t k = 0; k < order; k++) {
            rows.real[i * order + k] = creal(phases[i]) * vectors[rising[k] * order + i];
            rows.imaginary[i * order + k] = cimag(phases[i]) * vectors[rising[k] * order + i];
        }
    reflect_back(order, whole, rows);
    for (int64_t k = 0; k < order; k++) {
        values[k] = diagonal[rising[k]];
        for (int64_t i = 0; i < order; i++) matrix[k * order + i] = value_at(rows, i * order + k);
    }
    return true;
}
