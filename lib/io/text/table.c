#include "io/text/table.h"

#include "core/scratch.h"
#include "io/arrays/variables.h"
#include "io/checks.h"
#include "io/text/table_head.h"
#include "io/text/text_file.h"

#include <inttypes.h>
#include <string.h>

enum { QUOTED_LENGTH = 40 };

static bool next_data_row(tlrs_table *in) {
    while (tlrs_table_next_row(in))
        if (!in->row.is_comment) return true;
    return false;
}

static tlrs_status refuse_cell(const tlrs_table *in, tlrs_cell cell, const char *problem,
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

static tlrs_status check_cell(const tlrs_table *in, tlrs_cell cell, findings *found,
                              tlrs_error *err) {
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

static bool is_summary(const tlrs_table *in) {
    static const char *const labels[] = {"total", "totals", "sum", "mean", "average"};
    const tlrs_cell first = in->row.cells[0];
    for (size_t i = 0; i < sizeof labels / sizeof *labels; i++)
        if (first.length <= (int)strlen(labels[i]) + 1 && tlrs_cell_begins(first, labels[i]))
            return true;
    return false;
}

/* Checks every row, counts them, and finds the decimal mark. */
static tlrs_status check_rows(tlrs_table in, findings *found, tlrs_error *err) {
    const char usual_mark = in.row.separator == ';' ? ',' : '.';
    do {
        if (in.row.count != in.cell_count)
            return TLRS_FAIL(err, TLRS_EDATA,
                             "%s: line %" PRId64 " has %d columns where the rows before have %d; "
                             "correct it, or put # before it",
                             in.path, in.line, in.row.count, in.cell_count);
        for (int i = 0; i < in.wanted; i++)
            if (in.place[i] != TLRS_NO_CELL)
                TLRS_TRY(check_cell(&in, in.row.cells[in.place[i]], found, err));
        if (is_summary(&in))
            return refuse_cell(&in, in.row.cells[0], "marks a summary of the rows; put # before it",
                               err);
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

/* A memory file has the table as its array `data`. A vector may stand for one row. */
static tlrs_status copy_table(tlrs_pool *pool, tlrs_table in, double **values, int64_t *rows,
                              tlrs_error *err) {
    tlrs_variables *file;
    tlrs_small_array table;
    TLRS_TRY(tlrs_variables_open(pool, in.path, &file, err));
    TLRS_TRY(tlrs_variables_read(pool, file, "data", TLRS_AMPLITUDE, &table, err));
    *values = table.values;
    *rows = table.rows * table.columns / in.wanted;
    if (table.columns == in.wanted || (table.columns == 1 && table.rows == in.wanted))
        return TLRS_OK;
    return TLRS_FAIL(err, TLRS_EDATA, "%s: has %" PRId64 " column(s); give %d", in.path,
                     table.columns, in.wanted);
}

static tlrs_status read_table(tlrs_pool *pool, tlrs_table in, double **values, int64_t *rows,
                              tlrs_error *err) {
    TLRS_SCRATCH(scratch);
    findings found = {0};
    char *text;
    if (tlrs_memory_file_find(in.path)) return copy_table(pool, in, values, rows, err);
    TLRS_TRY(tlrs_text_read(scratch, in.path, &text, err));
    in.next = text;
    TLRS_TRY(tlrs_table_find_data(&in, err));
    TLRS_TRY(check_rows(in, &found, err));
    *rows = found.rows;
    TLRS_ALLOC(pool, *values, found.rows * in.wanted, err);
    for (int64_t row = 0; row < found.rows; row++, next_data_row(&in))
        for (int i = 0; i < in.wanted; i++)
            if (in.place[i] != TLRS_NO_CELL)
                tlrs_cell_number(in.row.cells[in.place[i]], found.mark,
                                 *values + row * in.wanted + i);
    return TLRS_OK;
}

tlrs_status tlrs_points_read(tlrs_pool *pool, const char *path, tlrs_stations *points,
                             tlrs_error *err) {
    const tlrs_table in = {.path = path, .wanted = 3};
    TLRS_TRY(read_table(pool, in, &points->xyz, &points->count, err));
    return tlrs_check_stations(points, path, "the table", err);
}

tlrs_status tlrs_column_read(tlrs_pool *pool, const char *path, double **values, int64_t *count,
                             tlrs_error *err) {
    const tlrs_table in = {.path = path, .wanted = 1};
    return read_table(pool, in, values, count, err);
}

tlrs_status tlrs_pairs_read(tlrs_pool *pool, const char *path, double **values, int64_t *count,
                            tlrs_error *err) {
    const tlrs_table in = {.path = path, .wanted = 2};
    return read_table(pool, in, values, count, err);
}
