/* A site's cell is the part of the plane that is nearer to it than to any other. At an edge or a
 * hole the cell is open; the mirror images of its neighbours close it, as the next row of a lattice
 * would. Between cables, cells are slivers whose areas swing with the least scatter of the
 * stations, so the plan is first stretched, without changing areas, until they are round. */
#include "reorder/voronoi.h"

#include "core/neighbours.h"

#include <math.h>
#include <string.h>

enum { MOST_CORNERS = 64, SHAPE_SAMPLES = 256, MOST_STRETCHES = 6 };

/* A cell this many times larger than usual, and than its closed form, reaches into a hole. The
 * neighbours of one missing station or row stay below it, and so make up for the gap. */
static const double HOLE_RATIO = 2;
/* A real neighbour stands in for a mirror image that it misses by this share of its distance. */
static const double MIRROR_MISS = 0.6;

typedef struct {
    double u, v;
} vector;

typedef struct {
    vector at;        /* from the site */
    vector neighbour; /* that bounds the side from here to the next corner; zero for none */
} corner;

typedef struct {
    const tlrs_plan *plan;
    const double *centre;
    double radius; /* to the furthest corner */
    int count;
    corner corners[MOST_CORNERS]; /* anticlockwise */
} cell;

static double dot(vector a, vector b) {
    return a.u * b.u + a.v * b.v;
}

/* Cuts off what is nearer to the neighbour than to the site. */
static void clip(cell *polygon, vector neighbour) {
    double beyond[MOST_CORNERS], limit = dot(neighbour, neighbour) / 2;
    bool cuts = false;
    for (int i = 0; i < polygon->count; i++) {
        beyond[i] = dot(polygon->corners[i].at, neighbour) - limit;
        cuts |= beyond[i] > 1e-6 * limit;
    }
    if (!cuts) return;
    corner kept[2 * MOST_CORNERS];
    int count = 0;
    for (int i = 0; i < polygon->count; i++) {
        int next = (i + 1) % polygon->count;
        corner from = polygon->corners[i], to = polygon->corners[next];
        if (beyond[i] <= 0) kept[count++] = from;
        if ((beyond[i] <= 0) == (beyond[next] <= 0)) continue;
        double share = beyond[i] / (beyond[i] - beyond[next]);
        vector crossing = {from.at.u + share * (to.at.u - from.at.u),
                           from.at.v + share * (to.at.v - from.at.v)};
        kept[count++] = (corner){crossing, beyond[i] <= 0 ? neighbour : from.neighbour};
    }
    if (count > MOST_CORNERS) return; /* so round already that one more side changes nothing */
    memcpy(polygon->corners, kept, (size_t)count * sizeof *kept);
    polygon->count = count;
    double furthest = 0;
    for (int i = 0; i < count; i++) furthest = fmax(furthest, dot(kept[i].at, kept[i].at));
    polygon->radius = sqrt(furthest);
}

static double clip_by_site(void *state, int64_t site, double distance, double reach) {
    if (distance == 0) return reach;
    cell *polygon = state;
    const double *uv = tlrs_plan_site(polygon->plan, site);
    clip(polygon, (vector){uv[0] - polygon->centre[0], uv[1] - polygon->centre[1]});
    return 2 * polygon->radius;
}

static void find_cell(const tlrs_plan *plan, const tlrs_neighbours *sites, int64_t site,
                      cell *polygon) {
    /* The first square's size bounds the search from an open cell; it is far above any spacing. */
    double even_step = plan->length / (double)plan->sites.count;
    double half = fmin(plan->width, 8 * sqrt(plan->width * even_step)) + 4 * even_step;
    polygon->plan = plan;
    polygon->centre = tlrs_plan_site(plan, site);
    polygon->radius = M_SQRT2 * half;
    polygon->count = 4;
    for (int i = 0; i < 4; i++)
        polygon->corners[i] = (corner){.at = {i % 3 ? half : -half, i / 2 ? half : -half}};
    tlrs_neighbours_visit(sites, polygon->centre, 2 * polygon->radius, clip_by_site, polygon);
}

static void close_cell(const cell *open, cell *closed) {
    *closed = *open;
    for (int i = 0; i < open->count; i++) {
        vector mirror = {-open->corners[i].neighbour.u, -open->corners[i].neighbour.v};
        double tolerance = MIRROR_MISS * MIRROR_MISS * dot(mirror, mirror);
        bool missing = true;
        for (int j = 0; j < open->count; j++) {
            vector other = open->corners[j].neighbour;
            vector miss = {other.u - mirror.u, other.v - mirror.v};
            missing &= dot(miss, miss) > tolerance;
        }
        if (missing) clip(closed, mirror);
    }
}

static bool leaves_hull(const cell *polygon) {
    if (tlrs_plan_inset(polygon->plan, polygon->centre) > polygon->radius) return false;
    for (int i = 0; i < polygon->count; i++) {
        vector at = polygon->corners[i].at;
        double uv[2] = {polygon->centre[0] + at.u, polygon->centre[1] + at.v};
        if (tlrs_plan_inset(polygon->plan, uv) < 0) return true;
    }
    return false;
}

/* The integrals of 1, u u, v v and u v over a cell. */
typedef struct {
    double area, uu, vv, uv;
} moments;

static moments integrate(const cell *polygon) {
    moments sum = {0};
    for (int i = 0; i < polygon->count; i++) {
        vector a = polygon->corners[i].at, b = polygon->corners[(i + 1) % polygon->count].at;
        double triangle = (a.u * b.v - a.v * b.u) / 2;
        sum.area += triangle;
        sum.uu += triangle * (a.u * a.u + a.u * b.u + b.u * b.u) / 6;
        sum.vv += triangle * (a.v * a.v + a.v * b.v + b.v * b.v) / 6;
        sum.uv += triangle * (2 * a.u * a.v + a.u * b.v + a.v * b.u + 2 * b.u * b.v) / 12;
    }
    return sum;
}

typedef struct {
    moments shape; /* Every cell has the same weight in it. */
    double radius;
} usual_cell;

static usual_cell sample_cells(const tlrs_plan *plan, const tlrs_neighbours *sites) {
    usual_cell usual = {0};
    double radii[SHAPE_SAMPLES];
    for (int i = 0; i < SHAPE_SAMPLES; i++) {
        cell open, closed;
        find_cell(plan, sites, (int64_t)(tlrs_random_bits(0, i) % (uint64_t)plan->sites.count),
                  &open);
        close_cell(&open, &closed);
        moments one = integrate(&closed);
        usual.shape.uu += one.uu / (one.uu + one.vv);
        usual.shape.vv += one.vv / (one.uu + one.vv);
        usual.shape.uv += one.uv / (one.uu + one.vv);
        radii[i] = leaves_hull(&open) ? closed.radius : open.radius;
    }
    usual.radius = tlrs_quantile(radii, SHAPE_SAMPLES, 0.5);
    return usual;
}

/* Applies the inverse square root of the moments' matrix, scaled to a determinant of 1. False if
 * the shape is round enough as it is. */
static bool make_round(tlrs_plan *plan, moments shape) {
    double root = sqrt(shape.uu * shape.vv - shape.uv * shape.uv), trace = shape.uu + shape.vv;
    if (!(root > 0) || trace < 2.05 * root) return false;
    double scale = 1 / sqrt(root * (trace + 2 * root));
    tlrs_plane_map map = {.linear = {{scale * (shape.vv + root), -scale * shape.uv},
                                     {-scale * shape.uv, scale * (shape.uu + root)}}};
    tlrs_plan_stretch(plan, &map);
    return true;
}

tlrs_status tlrs_voronoi_areas(tlrs_pool *scratch, tlrs_plan *plan, double *area, tlrs_error *err) {
    tlrs_neighbours sites;
    usual_cell usual;
    int stretches = 0;
    do {
        TLRS_TRY(tlrs_neighbours_make(scratch, &plan->sites, &sites, err));
        usual = sample_cells(plan, &sites);
    } while (stretches++ < MOST_STRETCHES && make_round(plan, usual.shape));

    double largest_inner = 0;
#pragma omp parallel for schedule(dynamic, 64) reduction(max : largest_inner)
    for (int64_t site = 0; site < plan->sites.count; site++) {
        cell open, closed;
        find_cell(plan, &sites, site, &open);
        close_cell(&open, &closed);
        bool at_hole = open.radius > HOLE_RATIO * fmax(closed.radius, usual.radius);
        bool inner = !at_hole && !leaves_hull(&open);
        area[site] = integrate(inner ? &open : &closed).area;
        if (inner) largest_inner = fmax(largest_inner, area[site]);
    }
    /* Mirror images do not hold in the cell of a stray station. */
    for (int64_t site = 0; site < plan->sites.count; site++)
        if (largest_inner > 0 && area[site] > largest_inner) area[site] = largest_inner;
    return TLRS_OK;
}
