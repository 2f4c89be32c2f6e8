/* A crooked line is the longest path of the sites' minimum spanning tree, if that path holds nearly
 * all of them, does not double back, and seldom turns sharply. Cables side by side fail one of
 * these tests, however the tree joins them. */
#include "reorder/line.h"

#include "core/neighbours.h"
#include "reorder/spanning_tree.h"

#include <math.h>

static const double LEAST_SHARE_ON_PATH = 0.85;
static const double MOST_DETOUR = 1.8;       /* the path's length over the plan's diagonal */
static const double SHARP_COSINE = 0.25;     /* a turn of 75 degrees */
static const double MOST_SHARP_SHARE = 0.25; /* of the path's length, next to sharp turns */

tlrs_status tlrs_line_is_straight(const tlrs_plan *plan, bool *straight, tlrs_error *err) {
    *straight = plan->width <= 1e-3 * plan->length;
    if (*straight || plan->width * (double)(plan->sites.count - 1) > plan->length) return TLRS_OK;
    double spacing;
    TLRS_TRY(tlrs_stations_spacing(&plan->sites, &spacing, err));
    *straight = plan->width < spacing / 2;
    return TLRS_OK;
}

/* A path crosses at most about sqrt(2) squares of a grid for each square's side of its length. */
static bool plainly_covers_area(const tlrs_plan *plan) {
    enum { SQUARES = 64 };
    bool occupied[SQUARES + 1][SQUARES + 1] = {{false}};
    double side = hypot(plan->length, plan->width) / SQUARES;
    int count = 0;
    for (int64_t i = 0; i < plan->sites.count; i++) {
        const double *uv = tlrs_plan_site(plan, i);
        bool *square = &occupied[(int)(uv[0] / side)][(int)(uv[1] / side)];
        count += !*square;
        *square = true;
    }
    return count > 2 * MOST_DETOUR * SQUARES;
}

/* The tree as seen from one of its sites. */
typedef struct {
    int64_t *towards; /* [site]: the next site on the way there; -1 at the site itself */
    double *distance; /* [site]: along the tree */
    int64_t furthest;
} tree_view;

static void reach_site(const tlrs_plan *plan, tree_view *view, int64_t site, int64_t from) {
    view->towards[site] = from;
    view->distance[site] = view->distance[from] +
                           tlrs_distance(tlrs_plan_site(plan, site), tlrs_plan_site(plan, from));
    if (view->distance[site] > view->distance[view->furthest]) view->furthest = site;
}

static void view_from(const tlrs_plan *plan, const tlrs_spanning_tree *tree, int64_t origin,
                      tree_view *view) {
    for (int64_t i = 0; i < plan->sites.count; i++) view->distance[i] = -1;
    view->towards[origin] = -1;
    view->distance[origin] = 0;
    view->furthest = origin;
    for (int64_t site = origin; tree->parent[site] >= 0; site = tree->parent[site])
        reach_site(plan, view, tree->parent[site], site);
    for (int64_t i = 1; i < plan->sites.count; i++) {
        int64_t site = tree->joined[i];
        if (view->distance[site] < 0) reach_site(plan, view, site, tree->parent[site]);
    }
}

typedef struct {
    double *along;
    double share, length, sharp_length;
} path;

static double step_product(const double *a, const double *b, const double *c, const double *d) {
    return (b[0] - a[0]) * (d[0] - c[0]) + (b[1] - a[1]) * (d[1] - c[1]);
}

/* Marks the path with ahead[site], the next site along it; the last one is its own. */
static void walk_path(const tlrs_plan *plan, const tree_view *view, int64_t *ahead, path *longest) {
    for (int64_t i = 0; i < plan->sites.count; i++) ahead[i] = -1;
    int64_t next = view->furthest, count = 0;
    for (int64_t site = next; site >= 0; next = site, site = view->towards[site], count++) {
        ahead[site] = next;
        if (view->towards[site] < 0) continue;
        const double *a = tlrs_plan_site(plan, view->towards[site]);
        const double *b = tlrs_plan_site(plan, site), *c = tlrs_plan_site(plan, next);
        double before = tlrs_distance(a, b), after = tlrs_distance(b, c);
        if (step_product(a, b, b, c) < SHARP_COSINE * before * after)
            longest->sharp_length += (before + after) / 2;
    }
    longest->share = (double)count / (double)plan->sites.count;
    longest->length = view->distance[view->furthest];
}

/* Finds where a site's branch leaves the path. The sites on the way then point straight there, so
 * that a long branch is walked only once. */
static int64_t find_fork(const tree_view *view, const int64_t *ahead, int64_t site) {
    int64_t fork = site;
    while (ahead[fork] < 0) fork = view->towards[fork];
    for (int64_t next; site != fork; site = next) {
        next = view->towards[site];
        view->towards[site] = fork;
    }
    return fork;
}

/* A site on a branch is projected on to the path where its branch leaves. */
static void place_branches(const tlrs_plan *plan, const tree_view *view, const int64_t *ahead) {
    for (int64_t site = 0; site < plan->sites.count; site++) {
        if (ahead[site] >= 0) continue;
        const int64_t fork = find_fork(view, ahead, site);
        const double *a =
            tlrs_plan_site(plan, view->towards[fork] < 0 ? fork : view->towards[fork]);
        const double *b = tlrs_plan_site(plan, ahead[fork]);
        view->distance[site] = view->distance[fork] + step_product(a, b, tlrs_plan_site(plan, fork),
                                                                   tlrs_plan_site(plan, site)) /
                                                          tlrs_distance(a, b);
    }
}

/* longest->along stays NULL unless the path holds nearly all sites. */
static tlrs_status find_path(tlrs_pool *pool, const tlrs_plan *plan, path *longest,
                             tlrs_error *err) {
    tlrs_spanning_tree tree;
    tree_view view;
    int64_t *ahead;
    TLRS_TRY(tlrs_spanning_tree_make(pool, plan, &tree, err));
    TLRS_ALLOC(pool, view.towards, plan->sites.count, err);
    TLRS_ALLOC(pool, view.distance, plan->sites.count, err);
    TLRS_ALLOC(pool, ahead, plan->sites.count, err);
    view_from(plan, &tree, 0, &view);
    int64_t end = view.furthest;
    view_from(plan, &tree, end, &view);
    if (tlrs_plan_site(plan, view.furthest)[0] < tlrs_plan_site(plan, end)[0])
        view_from(plan, &tree, view.furthest, &view);
    walk_path(plan, &view, ahead, longest);
    if (longest->share < LEAST_SHARE_ON_PATH) return TLRS_OK;
    place_branches(plan, &view, ahead);
    longest->along = view.distance;
    return TLRS_OK;
}

static tlrs_status along_length(tlrs_pool *pool, const tlrs_plan *plan, double **along,
                                tlrs_error *err) {
    TLRS_ALLOC(pool, *along, plan->sites.count, err);
    for (int64_t i = 0; i < plan->sites.count; i++) (*along)[i] = tlrs_plan_site(plan, i)[0];
    return TLRS_OK;
}

tlrs_status tlrs_line_find(tlrs_pool *pool, const tlrs_plan *plan, double **along,
                           tlrs_error *err) {
    bool straight;
    TLRS_TRY(tlrs_line_is_straight(plan, &straight, err));
    if (straight) return along_length(pool, plan, along, err);
    path longest = {0};
    if (!plainly_covers_area(plan)) TLRS_TRY(find_path(pool, plan, &longest, err));
    bool winding = longest.length > MOST_DETOUR * hypot(plan->length, plan->width) ||
                   longest.sharp_length > MOST_SHARP_SHARE * longest.length;
    *along = winding ? NULL : longest.along;
    return TLRS_OK;
}

tlrs_status tlrs_line_measure(tlrs_pool *pool, const tlrs_plan *plan, double **along,
                              tlrs_error *err) {
    bool straight;
    TLRS_TRY(tlrs_line_is_straight(plan, &straight, err));
    path longest = {0};
    if (!straight) TLRS_TRY(find_path(pool, plan, &longest, err));
    *along = longest.along;
    return *along ? TLRS_OK : along_length(pool, plan, along, err);
}
