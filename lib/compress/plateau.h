/* Tells noise from signal by the squared singular values of a matrix. Those of even, independent
 * noise follow the law of Marchenko and Pastur, and lie under a sharp edge. */
#ifndef TLRS_COMPRESS_PLATEAU_H
#define TLRS_COMPRESS_PLATEAU_H

#include <stdbool.h>
#include <stdint.h>

/* The weakest singular values of a matrix, as far as noise could explain them. Whether or not they
 * are noise, the matrix holds no more noise than they suggest. */
typedef struct {
    int64_t rank;    /* of what stands above them */
    double variance; /* of one value of the matrix */
    double ceiling;  /* The least singular value allows no greater variance. */
    bool is_noise;   /* They are many, follow the law, and stand apart from the others. */
} tlrs_plateau;

/* For a rows x columns matrix. The energies descend, and those beyond `count` are zero. */
tlrs_plateau tlrs_plateau_find(const double *energy, int64_t count, double rows, double columns);

/* The largest squared singular value of such a matrix of noise. */
double tlrs_noise_edge(double variance, double rows, double columns);

/* Whether a term of this squared singular value brings more signal than noise. Such terms are kept
 * whole. Shrinking them would bring the slice hardly nearer to the signal, and
 * would lower the amplitudes of an image. */
bool tlrs_term_is_signal(double energy, double variance, double rows, double columns);

#endif
