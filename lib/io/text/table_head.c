#include "io/text/table_head.h"

#include "core/numeric.h"
#include "io/text/column_words.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

static const char OTHER_QUANTITY[] =
    "names a column that is not x, y or z in metres with z down; convert the coordinates";

bool tlrs_table_next_row(tlrs_table *in) {
    while (*in->next) {
        tlrs_row_split(&in->next, &in->row);
        in->line++;
        if (in->row.count > 0) return true;
    }
    return false;
}

static bool is_number(tlrs_cell cell) {
    double value;
    return tlrs_cell_number(cell, '.', &value) || tlrs_cell_number(cell, ',', &value);
}

/* A faulty first row must not pass for a title, so this asks less than reading the row does. */
static bool looks_like_data(const tlrs_table *in) {
    static const char *const gaps[] = {"nan", "inf", "na", "n/a", "null", "none", NULL};
    const tlrs_row *row = &in->row;
    int numbers = 0;
    for (int i = 0; i < row->count; i++)
        numbers += is_number(row->cells[i]) ||
                   (row->cells[i].length <= 4 && tlrs_cell_mentions(row->cells[i], gaps));
    const char first = row->cells[0].text[0];
    if (row->is_comment) return false;
    if (row->count == in->wanted && first && strchr("+-.0123456789", first))
        return numbers > 0 || row->count == 1;
    return 2 * numbers > row->count && (numbers == row->count || numbers + 1 >= in->wanted);
}

/* Where spaces separate the cells, a unit in brackets belongs to the name before it. */
static tlrs_row column_names(const tlrs_row *row) {
    tlrs_row names = *row;
    names.count = 0;
    for (const tlrs_cell *cell = row->cells; cell < row->cells + row->count; cell++) {
        if (row->separator != ' ' || (*cell->text != '(' && *cell->text != '['))
            names.cells[names.count++] = *cell;
        else if (names.count > 0)
            names.cells[names.count - 1].length =
                (int)(cell->text - names.cells[names.count - 1].text) + cell->length;
    }
    return names;
}

typedef struct {
    int64_t line; /* 0 if there is none */
    int cell_count, place[4];
    bool repeats, foreign_units;
    bool other_quantity; /* in the column of x, y or z */
    bool is_followed;    /* The names, and not the order, decide which cells are read. */
    bool is_delimited;   /* so that it may name empty columns at the end */
    char separator;
} header;

/* Keeps the last line above the data that names two coordinates or more. */
static void consider_header(const tlrs_table *in, header *best) {
    static const char *const units[] = {"km", "ft", "feet", "cm", "mm", "deg", "degrees", NULL};
    header found = {.line = in->line,
                    .place = {TLRS_NO_CELL, TLRS_NO_CELL, TLRS_NO_CELL, TLRS_NO_CELL}};
    int named = 0;
    found.separator = in->row.separator;
    found.is_delimited = !isspace((unsigned char)in->row.separator);
    const tlrs_row names = column_names(&in->row);
    for (int i = 0; i < in->row.count; i++)
        found.foreign_units |= tlrs_cell_mentions(in->row.cells[i], units);
    for (; found.cell_count < names.count; found.cell_count++) {
        const tlrs_cell name = names.cells[found.cell_count];
        const int coordinate = tlrs_coordinate_named(name);
        if (coordinate == TLRS_NO_CELL) continue;
        found.repeats |= found.place[coordinate] != TLRS_NO_CELL;
        found.other_quantity |=
            coordinate != TLRS_COLUMN_ELEVATION && tlrs_names_other_quantity(name);
        found.place[coordinate] = found.cell_count;
        named++;
    }
    if (named >= 2)
        *best = found;
    else
        best->foreign_units |= found.foreign_units && best->line == in->line - 1 && best->line;
}

static tlrs_status follow_header(tlrs_table *in, header *names, tlrs_error *err) {
    const int *place = names->place;
    const bool in_order =
        place[TLRS_COLUMN_X] <= place[TLRS_COLUMN_Y] && place[TLRS_COLUMN_Y] < place[TLRS_COLUMN_Z];
    const char *problem = NULL;
    if (names->foreign_units)
        problem = "names a unit other than metres; convert the coordinates to metres";
    else if (place[TLRS_COLUMN_Z] == TLRS_NO_CELL && place[TLRS_COLUMN_ELEVATION] != TLRS_NO_CELL)
        problem = "names an elevation; give z, which points down";
    else if (names->other_quantity)
        problem = OTHER_QUANTITY;
    else if (names->cell_count >= in->cell_count && !names->repeats &&
             place[TLRS_COLUMN_X] != TLRS_NO_CELL && place[TLRS_COLUMN_Z] != TLRS_NO_CELL &&
             (place[TLRS_COLUMN_Y] != TLRS_NO_CELL || in->cell_count == 2) &&
             (names->cell_count == in->cell_count || names->is_delimited) &&
             tlrs_max(place[TLRS_COLUMN_X], tlrs_max(place[TLRS_COLUMN_Y], place[TLRS_COLUMN_Z])) <
                 in->cell_count)
        names->is_followed = true;
    else if (in->cell_count != 3 || !(in_order || (place[TLRS_COLUMN_Z] == TLRS_NO_CELL &&
                                                   place[TLRS_COLUMN_X] < place[TLRS_COLUMN_Y])))
        problem = "does not match the rows below, or lacks x, y or z; name each column in one word";
    if (names->is_followed) memcpy(in->place, place, sizeof in->place);
    if (!problem) return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: the header on line %" PRId64 " %s", in->path,
                     names->line, problem);
}

static tlrs_cell whole_line(const tlrs_row *row) {
    const tlrs_cell *first = row->cells, *last = first + row->count - 1;
    return (tlrs_cell){first->text, (int)(last->text - first->text) + last->length};
}

/* In a header that is followed, and in its row of units, only the columns that are read count. */
static bool has_foreign_unit(const tlrs_table *in, const tlrs_table *data, const header *names) {
    const tlrs_row columns = column_names(&in->row);
    const bool lists_columns =
        in->line == names->line ||
        (in->line == names->line + 1 && !in->row.is_comment && columns.count == names->cell_count);
    if (!lists_columns || !names->is_followed)
        return tlrs_names_foreign_unit(whole_line(&in->row), in->wanted == 3);
    for (int axis = TLRS_COLUMN_X; axis <= TLRS_COLUMN_Z; axis++)
        if (data->place[axis] >= 0 &&
            tlrs_names_foreign_unit(columns.cells[data->place[axis]], in->wanted == 3))
            return true;
    return false;
}

/* Whether a line names the columns that are read by their order as something else than x, y, z. */
static bool names_other_columns(const tlrs_table *in, const tlrs_table *data) {
    const tlrs_row names = column_names(&in->row);
    int known = 0;
    bool other = false;
    if (names.count != data->cell_count) return false;
    for (int axis = TLRS_COLUMN_X; axis <= TLRS_COLUMN_Z; axis++) {
        const tlrs_cell name = names.cells[data->place[axis]];
        const int coordinate = tlrs_coordinate_named(name);
        if (is_number(name)) return false;
        known += coordinate != TLRS_NO_CELL || tlrs_names_other_quantity(name);
        other |=
            (coordinate != TLRS_NO_CELL && coordinate != axis) || tlrs_names_other_quantity(name);
    }
    return other &&
           known >= (names.separator != ' ' && names.separator == data->row.separator ? 1 : 2);
}

/* Whether a cell begins as a number does, perhaps after a sign that is not ASCII. A date or a time
 * of day does not count. */
static bool resembles_number(tlrs_cell cell) {
    int at = 0;
    while (at < cell.length && !isalnum((unsigned char)cell.text[at])) at++;
    const int first = at;
    while (at < cell.length && isdigit((unsigned char)cell.text[at])) at++;
    return at > first && !(at + 1 < cell.length && strchr("-/:", cell.text[at]));
}

static bool has_digit(tlrs_cell cell) {
    return strcspn(cell.text, "0123456789\n") < (size_t)cell.length;
}

/* Whether a line that passed for a title has too much in common with the first row of data. */
static bool may_be_faulty_row(const tlrs_table *in, const tlrs_table *data, const header *names) {
    const tlrs_row *row = &in->row;
    const tlrs_cell line = whole_line(row);
    int numbers = 0, words = 0, leading = 0;
    bool has_unit = false;
    if (row->is_comment || in->line <= names->line ||
        strspn(line.text, "-=_*+|:~,; \t") >= (size_t)line.length)
        return false;
    for (int i = 0; i < data->wanted; i++)
        numbers += data->place[i] >= 0 && data->place[i] < row->count &&
                   resembles_number(row->cells[data->place[i]]);
    for (int i = data->cell_count > data->wanted; i < row->count; i++) {
        tlrs_cell rest = row->cells[i], word;
        if (resembles_number(rest) || *rest.text == '#' || !tlrs_next_word(&rest, &word)) continue;
        words++;
        has_unit |= tlrs_is_unit(word);
    }
    while (leading < row->count && is_number(row->cells[leading])) leading++;
    const bool is_alike = row->count == data->cell_count;
    if (names->line && !has_unit && has_digit(line) &&
        (names->is_delimited
             ? row->count > 1 && row->separator == names->separator && (is_alike || numbers > 0)
             : is_alike && numbers > 0))
        return true;
    return leading >= tlrs_min(2, data->wanted) || numbers == 3 || (is_alike && numbers == 2) ||
           (words == 0 && (row->count >= data->cell_count ||
                           (numbers > 0 && row->separator != ' ' && has_digit(row->cells[0]))));
}

/* Looks again at the lines above the data, now that the layout of the data is known. */
static tlrs_status check_head(tlrs_table in, const tlrs_table *data, const header *names,
                              tlrs_error *err) {
    static const char *const not_depth[] = {
        "positive up",    "positive upward", "positive upwards", "up positive",  "up is positive",

        "z-up",           "z upward",        "z upwards",        "z is up",      "z points up",
        "z is elevation", "z = elevation",   "z=elevation",      "domain: time", NULL};
    while (tlrs_table_next_row(&in) && in.line < data->line) {
        const char *problem = NULL;
        if (may_be_faulty_row(&in, data, names))
            problem = "is neither a sound row nor plainly a title; correct it, or put # before it";
        else if (has_foreign_unit(&in, data, names))
            problem = in.wanted == 3
                          ? "names another unit than metres; convert the values"
                          : "names another unit than seconds or hertz; convert the values";
        else if (in.wanted == 3 && (tlrs_cell_mentions(whole_line(&in.row), not_depth) ||
                                    (!names->is_followed && names_other_columns(&in, data))))
            problem = OTHER_QUANTITY;
        if (problem)
            return TLRS_FAIL(err, TLRS_EDATA, "%s: line %" PRId64 " %s", in.path, in.line, problem);
    }
    for (int i = 1; names->is_followed && i < data->row.count; i++)
        if (tlrs_is_foreign_unit(TLRS_LENGTH, data->row.cells[i]))
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: line %" PRId64
                             " names another unit than metres; convert the values",
                             in.path, data->line);
    return TLRS_OK;
}

/* Whether a row below a header has a number for its x, or after the header's last separator. */
static bool continues(const tlrs_table *in, const header *names) {
    const tlrs_row *row = &in->row;
    if (!names->line || row->is_comment) return false;
    if (row->count == names->cell_count && names->place[TLRS_COLUMN_X] >= 0 &&
        is_number(row->cells[names->place[TLRS_COLUMN_X]]))
        return true;
    const tlrs_cell last = row->cells[row->count - 1];
    int at = last.length;
    while (at > 0 && last.text[at - 1] != names->separator) at--;
    return names->is_delimited && at > 0 &&
           is_number((tlrs_cell){last.text + at, last.length - at});
}

tlrs_status tlrs_table_find_data(tlrs_table *in, tlrs_error *err) {
    const tlrs_table start = *in;
    header names = {0};
    bool found = false;
    while (!found && tlrs_table_next_row(in)) {
        found = looks_like_data(in) || continues(in, &names);
        if (!found && in->wanted == 3) consider_header(in, &names);
    }
    if (!found)
        return TLRS_FAIL(err, TLRS_EDATA, "%s: holds no row of numbers; give %s a line", in->path,
                         in->wanted == 3   ? "one x y z"
                         : in->wanted == 2 ? "a time and a velocity"
                                           : "one number");
    in->cell_count = in->row.count;
    const int labels = in->cell_count == in->wanted + 1 && !is_number(in->row.cells[0]);
    for (int i = 0; i < in->wanted; i++) in->place[i] = labels + i;
    if (names.line) TLRS_TRY(follow_header(in, &names, err));
    if (names.line || in->cell_count == labels + in->wanted)
        return check_head(start, in, &names, err);
    return TLRS_FAIL(err, TLRS_EDATA, "%s: line %" PRId64 " has %d columns; give %s", in->path,
                     in->line, in->cell_count,
                     in->wanted == 3   ? "x y z, or a header that names them"
                     : in->wanted == 2 ? "a time and a velocity a line"
                                       : "one number a line");
}
