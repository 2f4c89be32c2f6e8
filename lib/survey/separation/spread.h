/* The stations along which a gather is transformed to wavenumbers, and the regular grid on which
 * that is done. The grid is the stations' own if they have one; otherwise it is a finer one, in the
 * plane that fits them best. */
#ifndef TLRS_SURVEY_SEPARATION_SPREAD_H
#define TLRS_SURVEY_SEPARATION_SPREAD_H

#include "core/survey.h"

typedef struct {
    int64_t stations;
    int dimensions;       /* 2 for a line, 3 for an area, 0 if the stations give no angles */
    const char *obstacle; /* why they give none, to follow "the receivers" */
    int64_t across;       /* stations along the narrower side */
    int64_t holes;        /* places of the stations' own grid that count as zero */
    double spacing;       /* between stations, the wider way */

    int64_t count[2];   /* of the grid's points along each step; the second is 1 for a line */
    double step[2][2];  /* in metres */
    int64_t (*node)[2]; /* [station]: its point, where the grid is the stations' own; else NULL */

    /* Only where node is NULL. */
    double (*place)[2];  /* [station]: in steps of the grid */
    const bool *omitted; /* [station]: its data are to be interpolated; may be NULL */
    double (*slope)[2];  /* [station]: the depth's gradient along each step; NULL if level */
    double *relief;      /* [station]: metres below the smooth surface; NULL if level */
} tlrs_spread;

/* Steps of a finer grid are this share of the stations' mean spacing, and it reaches this many
 * steps past the outermost stations. */
#define TLRS_SPREAD_REFINEMENT 0.75
enum { TLRS_SPREAD_MARGIN = 4 };

typedef struct {
    const tlrs_stations *stations;
    const bool *omitted; /* [station], or NULL; must outlive the spread */
    bool ignore_depths;
    double shortest_wavelength; /* against which the relief is judged */
} tlrs_spread_request;

tlrs_status tlrs_spread_find(tlrs_pool *pool, const tlrs_spread_request *request,
                             tlrs_spread *spread, tlrs_error *err);

/* The shape of a plane for transforms, whose padding keeps what spreads from one end of the grid
 * from wrapping onto the other. */
void tlrs_spread_pad(const tlrs_spread *spread, int64_t padded[2]);

/* The cycles a metre at one point of that plane's transform. */
void tlrs_spread_cycles(const tlrs_spread *spread, const int64_t padded[2], int64_t index,
                        double per_metre[2]);

#endif
