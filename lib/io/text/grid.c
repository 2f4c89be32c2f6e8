#include "io/text/grid.h"

#include "io/size_limits.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double first, step, count;
} range;

typedef struct {
    range ranges[3]; /* x, y and z */
    int order[3];    /* the axes as written, then any left out */
} grid_text;

static bool parse_coordinate(const char **text, double *value) {
    char *end;
    *value = strtod(*text, &end);
    const bool found = end != *text && fabs(*value) <= TLRS_MOST_METRES;
    *text = end;
    return found;
}

static bool parse_range(const char **text, range *parsed) {
    double last;
    *parsed = (range){.count = 1};
    if (!parse_coordinate(text, &parsed->first)) return false;
    if (**text != ':') return true;
    ++*text;
    if (!parse_coordinate(text, &last) || *(*text)++ != ':' ||
        !parse_coordinate(text, &parsed->step))
        return false;
    if (last == parsed->first) return true;
    if (parsed->step == 0) return false;
    parsed->count = floor((last - parsed->first) / parsed->step + 1e-6) + 1;
    return parsed->count >= 1;
}

static bool parse_ranges(const char *text, grid_text *grid) {
    bool seen[3] = {false};
    int count = 0, named = 0;
    do {
        int axis = count;
        if (*text >= 'x' && *text <= 'z' && text[1] == '=') {
            axis = *text - 'x';
            text += 2;
            named++;
        }
        if (count == 3 || seen[axis] || !parse_range(&text, &grid->ranges[axis])) return false;
        seen[axis] = true;
        grid->order[count++] = axis;
    } while (*text++ == ',');
    if (text[-1] || (named ? named != count : count != 3)) return false;
    for (int axis = 0; axis < 3; axis++) {
        if (seen[axis]) continue;
        grid->ranges[axis] = (range){.count = 1};
        grid->order[count++] = axis;
    }
    return true;
}

static tlrs_status parse(const char *option, const char *text, int most_points, grid_text *grid,
                         tlrs_error *err) {
    if (!parse_ranges(text, grid))
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: cannot use '%s'; give X0:X1:DX,Y0:Y1:DY,Z0:Z1:DZ in metres, each "
                         "step leading to its end",
                         option, text);
    const range *ranges = grid->ranges;
    if (ranges[0].count * ranges[1].count * ranges[2].count > most_points ||
        fmax(ranges[0].count, fmax(ranges[1].count, ranges[2].count)) > TLRS_MOST_GRID_SIDE)
        return TLRS_FAIL(err, TLRS_EUSAGE,
                         "%s: '%s' has too many points, %.10g x %.10g x %.10g; the limit is %d in "
                         "all and %d along an axis, so take larger steps, in metres",
                         option, text, ranges[0].count, ranges[1].count, ranges[2].count,
                         most_points, TLRS_MOST_GRID_SIDE);
    return TLRS_OK;
}

tlrs_status tlrs_grid_parse(tlrs_pool *pool, const char *option, const char *text, tlrs_grid *grid,
                            tlrs_error *err) {
    grid_text parsed;
    TLRS_TRY(parse(option, text, TLRS_MOST_GRID_POINTS, &parsed, err));
    grid->line = NULL;
    for (int axis = 0; axis < 3; axis++) {
        const range *along = &parsed.ranges[axis];
        grid->count[axis] = (int64_t)along->count;
        TLRS_ALLOC(pool, grid->axis[axis], grid->count[axis], err);
        for (int64_t i = 0; i < grid->count[axis]; i++)
            grid->axis[axis][i] = along->first + (double)i * along->step;
    }
    return TLRS_OK;
}

void tlrs_grid_point(const tlrs_grid *grid, int64_t index, double xyz[3]) {
    for (int axis = 2; axis >= 0; index /= grid->count[axis--])
        xyz[axis] = grid->axis[axis][index % grid->count[axis]];
    if (grid->line) tlrs_polyline_at(grid->line, xyz[0], xyz[1], xyz);
}

tlrs_status tlrs_grid_stations(tlrs_pool *pool, const char *option, const char *text,
                               tlrs_stations *stations, tlrs_error *err) {
    grid_text grid;
    TLRS_TRY(parse(option, text, TLRS_MOST_GRID_STATIONS, &grid, err));
    stations->count = (int64_t)(grid.ranges[0].count * grid.ranges[1].count * grid.ranges[2].count);
    TLRS_ALLOC(pool, stations->xyz, 3 * stations->count, err);
    for (int64_t station = 0; station < stations->count; station++) {
        int64_t rest = station;
        for (int i = 2; i >= 0; i--) {
            const range *along = &grid.ranges[grid.order[i]];
            stations->xyz[3 * station + grid.order[i]] =
                along->first + (double)(rest % (int64_t)along->count) * along->step;
            rest /= (int64_t)along->count;
        }
    }
    return TLRS_OK;
}

tlrs_status tlrs_value_list_parse(tlrs_pool *pool, const char *option, const char *text,
                                  tlrs_value_list *list, tlrs_error *err) {
    range along;
    double count = 0;
    const char *at = text;
    do {
        if (!parse_range(&at, &along) || (*at && *at != ','))
            return TLRS_FAIL(err, TLRS_EUSAGE,
                             "%s: cannot use '%s'; give numbers and ranges FIRST:LAST:STEP between "
                             "commas, each step leading to its end",
                             option, text);
        count += along.count;
    } while (*at++);
    if (count > TLRS_MOST_LISTED_VALUES)
        return TLRS_FAIL(
            err, TLRS_EUSAGE,
            "%s: '%s' has too many values, %.10g; the limit is %d, so take larger steps", option,
            text, count, TLRS_MOST_LISTED_VALUES);
    TLRS_ALLOC(pool, list->items, (int64_t)count, err);
    for (list->count = 0, at = text; list->count < (int64_t)count; at++) {
        parse_range(&at, &along);
        for (int64_t i = 0; i < (int64_t)along.count; i++)
            list->items[list->count++] = along.first + (double)i * along.step;
    }
    return TLRS_OK;
}
