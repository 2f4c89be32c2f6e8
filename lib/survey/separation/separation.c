#include "survey/separation/separation.h"

#include "io/output/checkpoint.h"
#include "survey/separation/findings.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>

enum { DOWN = TLRS_PRESSURE, UP = TLRS_VZ };
enum { NARROWEST_SPREAD = 12 };
static const double ALIASED_SINE = 0.866, MOST_ALIASED_SHARE = 0.5; /* 60 degrees */
static const double MOST_CROSSLINE_TANGENT = 0.5;

typedef struct {
    tlrs_components components;
    tlrs_calibration calibration;
    tlrs_slice_writer *writers[2];
    double energy[2]; /* of pressure, and of vz as a pressure */
    double flux;      /* their product: the energy that goes down, less that which goes up */
    double aliased;   /* the pressure's energy at frequencies that the spread is too sparse for */
} separation;

static void split_slice(separation *work, int64_t index) {
    const tlrs_components *components = &work->components;
    const double frequency = tlrs_components_frequency(components, index);
    double pressure_energy = 0, vz_energy = 0, flux = 0;
    tlrs_angle_filter_tune(components->filter, frequency, TLRS_TAPER_OF_JOB);
#pragma omp parallel for schedule(static) reduction(+ : pressure_energy, vz_energy, flux)
    for (int64_t gather = 0; gather < components->gathers; gather++) {
        tlrs_c64 *const *fields = tlrs_angle_filter_gather(components->filter);
        tlrs_components_load(components, index, gather);
        for (int64_t i = 0; i < components->spread.stations; i++) {
            const tlrs_c64 pressure = fields[TLRS_PRESSURE][i], vz = fields[TLRS_VZ][i];
            pressure_energy += creal(pressure * conj(pressure));
            vz_energy += creal(vz * conj(vz));
            flux += creal(pressure * conj(vz));
        }
        tlrs_angle_filter_apply(components->filter);
        tlrs_components_store(components, gather);
    }
    if (2 * components->spread.spacing * frequency * ALIASED_SINE > components->job->velocity)
        work->aliased += pressure_energy;
    work->energy[TLRS_PRESSURE] += pressure_energy;
    work->energy[TLRS_VZ] += vz_energy;
    work->flux += flux;
}

/* Up takes the place of vz, whose sources are in their own order. */
static tlrs_status write_slice(const separation *work, int64_t index, tlrs_error *err) {
    const tlrs_components *components = &work->components;
    const int64_t sources = components->survey->sources.count, *row = components->vz_map.sources;
    for (int64_t first = 0, end = 1; first < sources; first = end++) {
        while (end < sources && row[end] == row[end - 1] + 1) end++;
        TLRS_TRY(tlrs_slice_writer_write(work->writers[UP], index, (tlrs_span){first, end - first},
                                         tlrs_components_at(components, UP, first, 0), err));
    }
    return tlrs_slice_writer_write(work->writers[DOWN], index, (tlrs_span){0, sources},
                                   components->slice[DOWN], err);
}

static const char *stations_name(const tlrs_separation_job *job) {
    return job->over == TLRS_OVER_SOURCES ? "sources" : "receivers";
}

static const char *other_name(const tlrs_separation_job *job) {
    return job->over == TLRS_OVER_SOURCES ? "receivers" : "sources";
}

/* The tangent of the typical direct wave's angle across a line of stations. It counts from the
 * line's own bends, and is 0 if the depths are unset, or the others' places: those that are
 * beyond the `reach` of the record. */
static double crossline_tangent(const tlrs_stations *line, const tlrs_stations *others,
                                double reach) {
    tlrs_c64 centre = 0, bearing = 0; /* the angle is doubled, so that both ends add up */
    double height = 0, bends = 0, distance = 0;
    for (const double *at = line->xyz; at < line->xyz + 3 * line->count; at += 3) {
        centre += (at[0] + I * at[1]) / (double)line->count;
        height += at[2] / (double)line->count;
    }
    for (const double *at = line->xyz; at < line->xyz + 3 * line->count; at += 3)
        bearing += (at[0] + I * at[1] - centre) * (at[0] + I * at[1] - centre);
    const tlrs_c64 turn = cexp(-I * carg(bearing) / 2);
    for (const double *at = line->xyz; at < line->xyz + 3 * line->count; at += 3)
        bends = fmax(bends, fabs(cimag((at[0] + I * at[1] - centre) * turn)));
    for (const double *at = others->xyz; at < others->xyz + 3 * others->count; at += 3) {
        distance += fabs(cimag((at[0] + I * at[1] - centre) * turn)) / (double)others->count;
        height -= at[2] / (double)others->count;
    }
    return fabs(height) > 1 && distance < reach ? (distance - bends) / fabs(height) : 0;
}

static void warn_of_crossline(const tlrs_context *context, const tlrs_components *components) {
    const tlrs_separation_job *job = components->job;
    const tlrs_stations *sides[] = {&components->survey->receivers, &components->survey->sources};
    const bool turned = job->over == TLRS_OVER_SOURCES;
    const tlrs_sampling *sampling = &components->survey->sampling;
    const double tangent = crossline_tangent(sides[turned], sides[!turned],
                                             job->velocity * (double)sampling->nt * sampling->dt);
    if (tangent > MOST_CROSSLINE_TANGENT)
        tlrs_warn(context,
                  "%s: the %s lie on a line, which cannot see the %.0f degrees at which waves "
                  "cross it, so down and up will leak into each other; keep only the %s near the "
                  "line, or if they cover an area use {over} %s",
                  job->pressure, stations_name(job), atan(tangent) * 180 / M_PI, other_name(job),
                  other_name(job));
}

static void announce_spread(const tlrs_context *context, const tlrs_components *components) {
    const tlrs_separation_job *job = components->job;
    const tlrs_spread *spread = &components->spread;
    const char *stations = stations_name(job);
    if (!spread->dimensions) {
        tlrs_warn(context,
                  "%s: the %s %s, so normal incidence is assumed and oblique waves will leak "
                  "between down and up; try {over} %s",
                  job->pressure, stations, spread->obstacle, other_name(job));
        return;
    }
    if (spread->node)
        tlrs_note(context, "separating by angle in %d-D, on %" PRId64 " x %" PRId64 " %s",
                  spread->dimensions, spread->count[0], spread->count[1], stations);
    else
        tlrs_note(context, "separating by angle in %d-D, on %" PRId64 " uneven %s%s",
                  spread->dimensions, spread->stations, stations,
                  spread->slope ? " at their own depths" : "");
    if (spread->dimensions == 2) warn_of_crossline(context, components);
    if (spread->across < NARROWEST_SPREAD)
        tlrs_warn(context,
                  "%s: the spread is only %" PRId64 " %s across, so its edges blur the angles",
                  job->pressure, spread->across, stations);
    if (spread->holes)
        tlrs_warn(context, "%s: %" PRId64 " places of the grid have no station, and count as zero",
                  job->pressure, spread->holes);
}

/* These need no traces in time, and so serve where the calibration's own test cannot. A hard
 * sea bed leaves little vz, so they yield to the evidence of the surface's ghost. */
static void warn_of_energies(const tlrs_context *context, const separation *work) {
    const char *file = work->components.job->vz;
    const double balance = sqrt(work->energy[TLRS_VZ] / work->energy[TLRS_PRESSURE]);
    if (balance < 0.2 || balance > 5)
        tlrs_warn(context,
                  "%s: density times velocity times vz is %.3g times the pressure, where about 1 "
                  "is usual; check {vz-scale}, or add {calibrate}",
                  file, balance);
    else if (work->flux < -0.2 * balance * work->energy[TLRS_PRESSURE])
        tlrs_warn(context,
                  "%s: more energy goes up than down; check {vz-polarity}, or add {calibrate}",
                  file);
}

static tlrs_status review(tlrs_pool *pool, const tlrs_context *context, separation *work,
                          tlrs_error *err) {
    const tlrs_separation_job *job = work->components.job;
    bool warned;
    if (work->aliased > MOST_ALIASED_SHARE * work->energy[TLRS_PRESSURE])
        tlrs_warn(context,
                  "%s: %s %.3g m apart alias oblique waves in %.0f %% of the energy; if the %s are "
                  "denser, use {over} %s",
                  job->pressure, stations_name(job), work->components.spread.spacing,
                  100 * work->aliased / work->energy[TLRS_PRESSURE], other_name(job),
                  other_name(job));
    if (job->calibrate) {
        TLRS_TRY(tlrs_findings_record(pool, &work->calibration, work->writers[DOWN], err));
        return tlrs_findings_record(pool, &work->calibration, work->writers[UP], err);
    }
    TLRS_TRY(tlrs_calibration_finish(pool, &work->calibration, err));
    TLRS_TRY(tlrs_findings_warn_of_mismatch(pool, context, &work->calibration, &warned, err));
    if (!warned && !work->calibration.ghost_found) warn_of_energies(context, work);
    return TLRS_OK;
}

static tlrs_status separate(tlrs_pool *pool, const tlrs_context *context,
                            const tlrs_separation_job *job, separation *work,
                            tlrs_separation_summary *summary, tlrs_error *err) {
    tlrs_components *components = &work->components;
    TLRS_TRY(tlrs_components_open(pool, context, job, components, err));
    const tlrs_survey *survey = components->survey;
    TLRS_TRY(tlrs_slice_writer_create(pool, context, job->down, survey, &work->writers[DOWN], err));
    TLRS_TRY(tlrs_slice_writer_create(pool, context, job->up, survey, &work->writers[UP], err));
    if (job->calibrate) {
        TLRS_TRY(tlrs_calibrate(pool, context, components, &work->calibration, err));
        tlrs_findings_announce(context, &work->calibration, summary);
    } else {
        TLRS_TRY(tlrs_components_lay_out(pool, components, err));
        TLRS_TRY(tlrs_calibration_begin(pool, context, components, &work->calibration, err));
    }
    summary->dimensions = components->spread.dimensions;
    announce_spread(context, components);
    for (int64_t i = 0; i <= survey->bin_count; i++) {
        tlrs_report(context, (tlrs_progress){"slices", (double)i, (double)survey->bin_count, -1});
        if (i == survey->bin_count) break;
        TLRS_TRY(tlrs_components_read(components, i, err));
        if (!job->calibrate) tlrs_calibration_collect(&work->calibration, i);
        split_slice(work, i);
        TLRS_TRY(write_slice(work, i, err));
    }
    TLRS_TRY(review(pool, context, work, err));
    const tlrs_parameter identity[] = {{TLRS_IDENTITY_ATTRIBUTE, .text = job->identity}, {0}};
    for (int field = DOWN; job->identity && field <= UP; field++)
        TLRS_TRY(tlrs_slice_writer_record(work->writers[field], identity, err));
    TLRS_TRY(tlrs_slice_writer_commit(work->writers[DOWN], err));
    return tlrs_slice_writer_commit(work->writers[UP], err);
}

tlrs_status tlrs_separate(const tlrs_context *context, const tlrs_separation_job *job,
                          tlrs_separation_summary *summary, tlrs_error *err) {
    tlrs_pool scratch = {0};
    separation work = {0};
    *summary = (tlrs_separation_summary){0};
    if (job->taper_start > job->taper_end)
        return TLRS_FAIL(err, TLRS_EUSAGE, "{taper-start} is beyond {taper-end}; exchange them");
    return tlrs_pool_finish(&scratch, separate(&scratch, context, job, &work, summary, err));
}
