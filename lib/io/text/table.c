#include "io/text/table.h"

#include "core/scratch.h"
#include "io/checks.h"
#include "io/text/table_row.h"
#include "io/text/text_file.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

enum { ABSENT = -1, X = 0, Y = 1, Z = 2, ELEVATION = 3, QUOTED_LENGTH = 40 };

typedef struct {
    const char *path;
    const char *next; /* the text not yet read */
    int64_t line;     /* of `row`, from 1 */
    tlrs_row row;
    int wanted;     /* numbers a row */
    int cell_count; /* of every row of data */
    int place[3];   /* the cell of each wanted number, or ABSENT for a zero */
} table;

static bool next_row(table *in) {
    while (*in->next) {
        tlrs_row_split(&in->next, &in->row);
        in->line++;
        if (in->row.count > 0) return true;
    }
    return false;
}

static bool next_data_row(table *in) {
    while (next_row(in))
        if (!in->row.is_comment) return true;
    return false;
}

/* Whether one of a cell's words is in the list. */
static bool mentions(tlrs_cell cell, const char *const *words) {
    for (int at = 0; at < cell.length; at++) {
        if (at > 0 && isalpha((unsigned char)cell.text[at - 1])) continue;
        for (const char *const *word = words; *word; word++)
            if (tlrs_cell_begins((tlrs_cell){cell.text + at, cell.length - at}, *word)) return true;
    }
    return false;
}

static bool is_number(tlrs_cell cell) {
    double value;
    return tlrs_cell_number(cell, '.', &value) || tlrs_cell_number(cell, ',', &value);
}

/* A faulty first row must not pass for a title, so this asks less than reading the row does. */
static bool looks_like_data(const table *in) {
    static const char *const gaps[] = {"nan", "inf", "na", "n/a", "null", "none", NULL};
    const tlrs_row *row = &in->row;
    int numbers = 0;
    for (int i = 0; i < row->count; i++)
        numbers += is_number(row->cells[i]) ||
                   (row->cells[i].length <= 4 && mentions(row->cells[i], gaps));
    const char first = row->cells[0].text[0];
    if (row->is_comment) return false;
    if (row->count == in->wanted && first && strchr("+-.0123456789", first))
        return numbers > 0 || row->count == 1;
    return 2 * numbers > row->count && (numbers == row->count || numbers + 1 >= in->wanted);
}

static int coordinate_named(tlrs_cell cell) {
    static const char *const names[][7] = {[X] = {"x", "sx", "gx", "rx", "east", "easting"},
                                           [Y] = {"y", "sy", "gy", "ry", "north", "northing"},
                                           [Z] = {"z", "sz", "gz", "rz", "depth", "sdepth"},
                                           [ELEVATION] = {"elevation", "elev", "height", "gelev"}};
    for (int coordinate = X; coordinate <= ELEVATION; coordinate++)
        if (mentions(cell, names[coordinate])) return coordinate;
    return ABSENT;
}

typedef struct {
    int64_t line; /* 0 if there is none */
    int cell_count, place[4];
    bool repeats, foreign_units;
    bool is_delimited; /* so that it may name empty columns at the end */
    char separator;
} header;

/* Keeps the last line above the data that names two coordinates or more. */
static void consider_header(const table *in, header *best) {
    static const char *const units[] = {"km", "ft", "feet", "cm", "mm", "deg", "degrees", NULL};
    header found = {.line = in->line, .place = {ABSENT, ABSENT, ABSENT, ABSENT}};
    int named = 0;
    found.separator = in->row.separator;
    found.is_delimited = !isspace((unsigned char)in->row.separator);
    for (const tlrs_cell *cell = in->row.cells; cell < in->row.cells + in->row.count; cell++) {
        found.foreign_units |= mentions(*cell, units);
        if (in->row.separator == ' ' && (*cell->text == '(' || *cell->text == '[')) continue;
        const int coordinate = coordinate_named(*cell);
        if (coordinate != ABSENT) {
            found.repeats |= found.place[coordinate] != ABSENT;
            found.place[coordinate] = found.cell_count;
            named++;
        }
        found.cell_count++;
    }
    if (named >= 2)
        *best = found;
    else
        best->foreign_units |= found.foreign_units && best->line == in->line - 1 && best->line;
}

static tlrs_status follow_header(table *in, const header *names, tlrs_error *err) {
    const int *place = names->place;
    const bool in_order = place[X] <= place[Y] && place[Y] < place[Z];
    const char *problem = NULL;
    if (names->foreign_units)
        problem = "names a unit other than metres; convert the coordinates to metres";
    else if (place[Z] == ABSENT && place[ELEVATION] != ABSENT)
        problem = "names an elevation; give z, which points down";
    else if (names->cell_count >= in->cell_count && !names->repeats && place[X] != ABSENT &&
             place[Z] != ABSENT && (place[Y] != ABSENT || in->cell_count == 2) &&
             (names->cell_count == in->cell_count || names->is_delimited) &&
             tlrs_max(place[X], tlrs_max(place[Y], place[Z])) < in->cell_count)
        memcpy(in->place, place, sizeof in->place);
    else if (in->cell_count != 3 || !(in_order || (place[Z] == ABSENT && place[X] < place[Y])))
        problem = "does not match the rows below, or lacks x, y or z; name each column in one word";
    if (!problem) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: the header on line %" PRId64 " %s", in->path,
                     names->line, problem);
}

/* A title or a comment above the data may tell of other units, as a header may. */
static tlrs_status check_units(const table *in, tlrs_error *err) {
    static const char *const lengths[] = {"in km",     "in ft",     "in feet",
                                          "units: km", "units: ft", NULL};
    static const char *const others[] = {"ms", "msec", "milliseconds", "khz", "rad/s", NULL};
    const tlrs_cell *first = in->row.cells, *last = first + in->row.count - 1;
    const tlrs_cell line = {first->text, (int)(last->text - first->text) + last->length};
    if (!mentions(line, in->wanted == 3 ? lengths : others)) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA,
                     "%s: line %" PRId64 " names another unit than %s; convert the values",
                     in->path, in->line, in->wanted == 3 ? "metres" : "seconds or hertz");
}

/* Whether a row below a header has a number for its x, or after the header's last separator. */
static bool continues(const table *in, const header *names) {
    const tlrs_row *row = &in->row;
    if (!names->line || row->is_comment) return false;
    if (row->count == names->cell_count && names->place[X] >= 0 &&
        is_number(row->cells[names->place[X]]))
        return true;
    const tlrs_cell last = row->cells[row->count - 1];
    int at = last.length;
    while (at > 0 && last.text[at - 1] != names->separator) at--;
    return names->is_delimited && at > 0 &&
           is_number((tlrs_cell){last.text + at, last.length - at});
}

/* Leaves the first row of data in in->row, and settles which cells to read. */
static tlrs_status find_data(table *in, tlrs_error *err) {
    header names = {0};
    bool found = false;
    while (!found && next_row(in)) {
        found = looks_like_data(in) || continues(in, &names);
        if (!found) TLRS_TRY(check_units(in, err));
        if (!found && in->wanted == 3) consider_header(in, &names);
    }
    if (!found)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: holds no row of numbers; give %s a line", in->path,
                         in->wanted == 3 ? "one x y z" : "one number");
    in->cell_count = in->row.count;
    const int labels = in->cell_count == in->wanted + 1 && !is_number(in->row.cells[0]);
    for (int i = 0; i < in->wanted; i++) in->place[i] = labels + i;
    if (names.line) return follow_header(in, &names, err);
    if (in->cell_count == labels + in->wanted) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: line %" PRId64 " has %d columns; give %s", in->path,
                     in->line, in->cell_count,
                     in->wanted == 3 ? "x y z, or a header that names them" : "one number a line");
}

static tlrs_status refuse_cell(const table *in, tlrs_cell cell, const char *problem,
                               tlrs_error *err) {
    return TLRS_FAIL(err, TLRS_EDATA, "%s: '%.*s' on line %" PRId64 " %s", in->path,
                     (int)tlrs_min(cell.length, QUOTED_LENGTH), cell.text, in->line, problem);
}

typedef struct {
    int64_t rows;
    char mark;          /* the decimal mark, once a number allows only one */
    bool has_point;     /* in a number such as 1.234, where no semicolon suggests thousands */
    bool has_thousands; /* as in 1.234,5 */
    tlrs_error doubt;   /* about the first number that the two marks read differently */
} findings;

static tlrs_status check_cell(const table *in, tlrs_cell cell, findings *found, tlrs_error *err) {
    double with_point, with_comma;
    const bool point = tlrs_cell_number(cell, '.', &with_point);
    const bool comma = tlrs_cell_number(cell, ',', &with_comma);
    if (!point && !comma) return refuse_cell(in, cell, "is not a finite number; correct it", err);
    if (point != comma) {
        if (found->mark == (point ? ',' : '.'))
            return refuse_cell(in, cell,
                               "has another decimal mark than the numbers before; use one", err);
        found->mark = point ? '.' : ',';
        found->has_thousands |= comma && memchr(cell.text, '.', (size_t)cell.length);
    } else if (with_point != with_comma && in->row.separator != ';' &&
               memchr(cell.text, '.', (size_t)cell.length)) {
        found->has_point = true;
    } else if (with_point != with_comma && !found->doubt.status) {
        /* Semicolons go with decimal commas, and other separators with points. */
        if (memchr(cell.text, in->row.separator == ';' ? '.' : ',', (size_t)cell.length))
            refuse_cell(in, cell, "may have decimals or thousands; write it as 1234 or 1.2340",
                        &found->doubt);
    }
    return TLRS_OK;
}

/* Checks every row, counts them, and finds the decimal mark. */
static tlrs_status check_rows(table in, findings *found, tlrs_error *err) {
    const char usual_mark = in.row.separator == ';' ? ',' : '.';
    do {
        if (in.row.count != in.cell_count)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: line %" PRId64 " has %d columns where the rows before have %d; "
                             "correct it, or put # before it",
                             in.path, in.line, in.row.count, in.cell_count);
        for (int i = 0; i < in.wanted; i++)
            if (in.place[i] != ABSENT)
                TLRS_TRY(check_cell(&in, in.row.cells[in.place[i]], found, err));
        found->rows++;
    } while (next_data_row(&in));
    if (found->doubt.status && !found->mark)
        return TLRS_FAIL(err, TLRS_EDATA, "%s", found->doubt.text);
    if (found->has_point && !found->has_thousands && found->mark == ',')
        return TLRS_FAIL(err, TLRS_EDATA, "%s: has both decimal points and decimal commas; use one",
                         in.path);
    if (!found->mark) found->mark = usual_mark;
    return TLRS_OK;
}

static tlrs_status read_table(tlrs_pool *pool, table in, double **values, int64_t *rows,
                              tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    findings found = {0};
    char *text;
    TLRS_TRY(tlrs_text_read(scratch, in.path, &text, err));
    in.next = text;
    TLRS_TRY(find_data(&in, err));
    TLRS_TRY(check_rows(in, &found, err));
    *rows = found.rows;
    TLRS_ALLOC(pool, *values, found.rows * in.wanted, err);
    for (int64_t row = 0; row < found.rows; row++, next_data_row(&in))
        for (int i = 0; i < in.wanted; i++)
            if (in.place[i] != ABSENT)
                tlrs_cell_number(in.row.cells[in.place[i]], found.mark,
                                 *values + row * in.wanted + i);
    return TLRS_OK;
}

tlrs_status tlrs_points_read(tlrs_pool *pool, const char *path, tlrs_stations *points,
                             tlrs_error *err) {
    const table in = {.path = path, .wanted = 3};
    TLRS_TRY(read_table(pool, in, &points->xyz, &points->count, err));
    return tlrs_check_stations(points, path, "the table", err);
}

tlrs_status tlrs_column_read(tlrs_pool *pool, const char *path, double **values, int64_t *count,
                             tlrs_error *err) {
    const table in = {.path = path, .wanted = 1};
    return read_table(pool, in, values, count, err);
}
