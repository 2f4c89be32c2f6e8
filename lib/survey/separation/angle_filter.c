#include "survey/separation/angle_filter.h"

#include "core/parallel.h"
#include "survey/separation/gridding.h"

#include <complex.h>
#include <fftw3.h>
#include <math.h>
#include <omp.h>
#include <string.h>

/* In double precision, so that any magnitude is safe. */
typedef struct {
    tlrs_c64 *fields[2], *tangential; /* [station] */
    tlrs_c64 *spectrum, *plane;
} workspace;

struct tlrs_angle_filter {
    const tlrs_separation_job *job;
    const tlrs_spread *spread;
    tlrs_gridding *gridding;
    int64_t padded[2], size; /* of the wavenumber plane */
    fftw_plan forward, backward;
    workspace *workspaces; /* [thread] */
    double wavenumber;     /* in the water, in radians a metre */
    /* At each point of the plane: the gains on P and V, the gains that give the velocity along each
     * step from P, and cos a. */
    double *gains[2], *tangential_gains[2], *cosine;
};

static void destroy_plans(void *object) {
    const tlrs_angle_filter *filter = object;
    fftw_destroy_plan(filter->forward);
    fftw_destroy_plan(filter->backward);
}

tlrs_status tlrs_angle_filter_make(tlrs_pool *pool, const tlrs_separation_job *job,
                                   const tlrs_spread *spread, tlrs_angle_filter **made,
                                   tlrs_error *err) {
    TLRS_ALLOC(pool, *made, 1, err);
    tlrs_angle_filter *filter = *made;
    *filter = (tlrs_angle_filter){.job = job, .spread = spread};
    if (spread->dimensions) {
        tlrs_spread_pad(spread, filter->padded);
        filter->size = filter->padded[0] * filter->padded[1];
    }
    TLRS_ALLOC(pool, filter->workspaces, tlrs_thread_count(), err);
    for (workspace *own = filter->workspaces; own < filter->workspaces + tlrs_thread_count();
         own++) {
        for (int k = 0; k < 2; k++) TLRS_ALLOC(pool, own->fields[k], spread->stations, err);
        TLRS_ALLOC(pool, own->tangential, spread->stations, err);
        TLRS_ALLOC(pool, own->spectrum, filter->size, err);
        TLRS_ALLOC(pool, own->plane, filter->size, err);
    }
    if (!spread->dimensions) return TLRS_OK;
    for (int k = 0; k < 2; k++) {
        TLRS_ALLOC(pool, filter->gains[k], filter->size, err);
        TLRS_ALLOC(pool, filter->tangential_gains[k], filter->size, err);
    }
    TLRS_ALLOC(pool, filter->cosine, filter->size, err);
    TLRS_TRY(tlrs_gridding_make(pool, spread, filter->padded[1], &filter->gridding, err));
    const int rows = (int)filter->padded[0], columns = (int)filter->padded[1];
    tlrs_c64 *plane = filter->workspaces->plane;
    filter->forward = fftw_plan_dft_2d(rows, columns, plane, plane, FFTW_FORWARD, FFTW_ESTIMATE);
    filter->backward = fftw_plan_dft_2d(rows, columns, plane, plane, FFTW_BACKWARD, FFTW_ESTIMATE);
    return tlrs_pool_defer(pool, destroy_plans, filter, err);
}

static double taper_of_job(const tlrs_separation_job *job, double degrees) {
    if (degrees >= job->taper_end) return 0;
    if (degrees <= job->taper_start) return 1;
    const double across = (degrees - job->taper_start) / (job->taper_end - job->taper_start);
    return pow(cos(M_PI / 2 * across), 2);
}

void tlrs_angle_filter_tune(tlrs_angle_filter *filter, double frequency, tlrs_angle_taper taper) {
    const tlrs_separation_job *job = filter->job;
    const double wavelength = frequency > 0 ? job->velocity / frequency : 0;
    filter->wavenumber = 2 * M_PI * frequency / job->velocity;
    for (int64_t i = 0; i < filter->size; i++) {
        double cycles[2];
        tlrs_spread_cycles(filter->spread, filter->padded, i, cycles);
        const double sine = frequency > 0 ? wavelength * hypot(cycles[0], cycles[1]) : 1;
        const double cosine = filter->cosine[i] = sqrt(fmax(0, 1 - sine * sine));
        const double passed = cosine == 0 ? 0
                              : taper == TLRS_TAPER_GENTLE
                                  ? pow(cosine, 4)
                                  : taper_of_job(job, asin(sine) * 180 / M_PI);
        filter->gains[TLRS_PRESSURE][i] = passed / (double)filter->size;
        filter->gains[TLRS_VZ][i] = passed > 0 ? filter->gains[TLRS_PRESSURE][i] / cosine : 0;
        for (int k = 0; k < 2; k++)
            filter->tangential_gains[k][i] = -wavelength * cycles[k] * filter->gains[TLRS_VZ][i];
    }
}

static const workspace *own_workspace(const tlrs_angle_filter *filter) {
    return filter->workspaces + omp_get_thread_num();
}

tlrs_c64 *const *tlrs_angle_filter_gather(const tlrs_angle_filter *filter) {
    return own_workspace(filter)->fields;
}

static void to_spectrum(const tlrs_angle_filter *filter, const tlrs_c64 *values) {
    tlrs_c64 *spectrum = own_workspace(filter)->spectrum;
    memset(spectrum, 0, (size_t)filter->size * sizeof *spectrum);
    tlrs_gridding_to_plane(filter->gridding, values, spectrum);
    fftw_execute_dft(filter->forward, spectrum, spectrum);
}

static void from_spectrum(const tlrs_angle_filter *filter, const double *gains, tlrs_c64 *values) {
    const workspace *own = own_workspace(filter);
    for (int64_t i = 0; i < filter->size; i++) own->plane[i] = gains[i] * own->spectrum[i];
    fftw_execute_dft(filter->backward, own->plane, own->plane);
    tlrs_gridding_to_stations(filter->gridding, own->plane, values);
}

/* Moves the fields down through each station's relief, or up through it, as vertical waves. */
static void cross_relief(const tlrs_angle_filter *filter, double direction) {
    tlrs_c64 *const *fields = own_workspace(filter)->fields;
    for (int64_t i = 0; i < filter->spread->stations; i++) {
        const double phase = direction * filter->wavenumber * filter->spread->relief[i];
        const tlrs_c64 pressure = fields[TLRS_PRESSURE][i], vz = fields[TLRS_VZ][i];
        fields[TLRS_PRESSURE][i] = cos(phase) * pressure - I * sin(phase) * vz;
        fields[TLRS_VZ][i] = cos(phase) * vz - I * sin(phase) * pressure;
    }
}

/* On a slope s, Vn = sqrt(1 + s^2) V - s . Vt, and the velocity Vt along the slope follows from the
 * pressure's gradient along it. */
void tlrs_angle_filter_apply(const tlrs_angle_filter *filter) {
    const tlrs_spread *spread = filter->spread;
    const workspace *own = own_workspace(filter);
    tlrs_c64 *vz = own->fields[TLRS_VZ];
    if (!spread->dimensions) return;
    if (spread->relief) cross_relief(filter, -1);
    for (int field = TLRS_VZ; field >= TLRS_PRESSURE; field--) {
        to_spectrum(filter, own->fields[field]);
        from_spectrum(filter, filter->gains[field], own->fields[field]);
    }
    if (!spread->slope) return;
    for (int64_t i = 0; i < spread->stations; i++) {
        const double *slope = spread->slope[i];
        vz[i] *= sqrt(1 + slope[0] * slope[0] + slope[1] * slope[1]);
    }
    for (int k = 0; k < spread->dimensions - 1; k++) {
        from_spectrum(filter, filter->tangential_gains[k], own->tangential);
        for (int64_t i = 0; i < spread->stations; i++)
            vz[i] -= spread->slope[i][k] * own->tangential[i];
    }
    cross_relief(filter, 1);
}

void tlrs_angle_filter_propagate(const tlrs_angle_filter *filter, double distance) {
    const workspace *own = own_workspace(filter);
    const double phase = filter->wavenumber * distance;
    for (int field = TLRS_PRESSURE; field <= TLRS_VZ; field++) {
        to_spectrum(filter, own->fields[field]);
        for (int64_t i = 0; i < filter->size; i++)
            own->plane[i] = filter->cosine[i] == 0 ? 0
                                                   : cexp(-I * phase * filter->cosine[i]) *
                                                         own->spectrum[i] / (double)filter->size;
        fftw_execute_dft(filter->backward, own->plane, own->plane);
        tlrs_gridding_to_stations(filter->gridding, own->plane, own->fields[field]);
    }
}
