#include "survey/grid_line.h"

#include "io/text/table.h"
#include "reorder/line.h"
#include "survey/aperture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A first step this long keeps the bearing exact at any origin on a map. */
static const double BASELINE = 1e4;

static tlrs_status parse_numbers(tlrs_pool *scratch, const char *setting, const char *text,
                                 int64_t count, const char *form, tlrs_value_list *list,
                                 tlrs_error *err) {
    if (!strchr(text, ':') && tlrs_value_list_parse(scratch, setting, text, list, err) == TLRS_OK &&
        (count ? list->count == count : list->count >= 4 && list->count % 2 == 0))
        return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "%s: cannot use '%s'; give %s", tlrs_spell(setting).text,
                     text, form);
}

static tlrs_status take_bearing(tlrs_pool *scratch, const tlrs_arrival_options *options,
                                tlrs_stations *vertices, tlrs_error *err) {
    tlrs_value_list origin, degrees;
    TLRS_TRY(parse_numbers(scratch, "{origin}", options->origin ? options->origin : "0,0", 2,
                           "X,Y in metres", &origin, err));
    TLRS_TRY(parse_numbers(scratch, "{azimuth}", options->bearing ? options->bearing : "0", 1,
                           "degrees", &degrees, err));
    const double angle = degrees.items[0] * M_PI / 180, ahead[] = {cos(angle), sin(angle)};
    vertices->count = 2;
    TLRS_ALLOC(scratch, vertices->xyz, 6, err);
    for (int k = 0; k < 2; k++) {
        vertices->xyz[k] = origin.items[k];
        vertices->xyz[3 + k] = origin.items[k] + BASELINE * ahead[k];
    }
    return TLRS_OK;
}

static tlrs_status take_list(tlrs_pool *scratch, const char *text, tlrs_stations *vertices,
                             tlrs_error *err) {
    tlrs_value_list list;
    TLRS_TRY(parse_numbers(scratch, "{line}", text, 0,
                           "stations, X0,Y0,X1,Y1 with any further pairs, or a table of x y z",
                           &list, err));
    vertices->count = list.count / 2;
    TLRS_ALLOC(scratch, vertices->xyz, 3 * vertices->count, err);
    for (int64_t i = 0; i < list.count; i++) vertices->xyz[i / 2 * 3 + i % 2] = list.items[i];
    return TLRS_OK;
}

static int by_last_coordinate(const void *left, const void *right) {
    const double a = ((const double *)left)[2], b = ((const double *)right)[2];
    return (a > b) - (a < b);
}

/* The line runs towards +x, or else towards +y. Its vertices hold their order in z. */
static tlrs_status take_stations(tlrs_pool *scratch, const tlrs_arrival_survey *survey,
                                 tlrs_stations *vertices, tlrs_error *err) {
    const tlrs_stations *stations = &survey->stations;
    const double direction = tlrs_line_direction(stations);
    tlrs_plan plan;
    double *along;
    TLRS_TRY(tlrs_plan_make(scratch, stations, &plan, err));
    TLRS_TRY(tlrs_line_find(scratch, &plan, &along, err));
    if (!along)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "%s: its stations cover an area; give {line} as coordinates, or {azimuth} and {origin}",
            survey->name);
    vertices->count = stations->count;
    TLRS_ALLOC(scratch, vertices->xyz, 3 * vertices->count, err);
    double *xyz = vertices->xyz;
    const double *last = xyz + 3 * (vertices->count - 1);
    for (int sign = 1; sign >= -1; sign -= 2) {
        for (int64_t i = 0; i < 3 * stations->count; i++)
            xyz[i] = i % 3 < 2 ? stations->xyz[i] : sign * along[plan.site[i / 3]];
        qsort(xyz, (size_t)vertices->count, 3 * sizeof *xyz, by_last_coordinate);
        if ((last[0] - xyz[0]) * cos(direction) + (last[1] - xyz[1]) * sin(direction) >= 0) break;
    }
    return TLRS_OK;
}

tlrs_status tlrs_grid_line_open(tlrs_pool *pool, const tlrs_arrival_options *options,
                                const tlrs_arrival_survey *survey, const tlrs_polyline **line,
                                tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    const char *text = options->line;
    tlrs_stations vertices;
    tlrs_polyline *made;
    *line = NULL;
    if (!text && !options->origin && !options->bearing) return TLRS_OK;
    if (text && (options->origin || options->bearing))
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "{line} has its own start and direction; drop it, or {origin} and {azimuth}");
    TLRS_TRY(!text                           ? take_bearing(scratch, options, &vertices, err)
             : strcmp(text, "stations") == 0 ? take_stations(scratch, survey, &vertices, err)
             : access(text, F_OK) == 0 || !strchr(text, ',')
                 ? tlrs_points_read(scratch, text, &vertices, err)
                 : take_list(scratch, text, &vertices, err));
    TLRS_ALLOC(pool, made, 1, err);
    TLRS_TRY(tlrs_polyline_make(pool, &vertices, made, err));
    *line = made;
    if (made->count > 1) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EUSAGE, "{line}: '%s' gives one place on the map; give two or more",
                     text);
}
