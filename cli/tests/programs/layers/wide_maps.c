/* A driver that maps 2D images of four-byte pixels as a copy with padded rows. */
#include "layer.h"

static struct map {
    void *view;
    cl_map_flags flags;
    size_t origin[3], region[3], pitch;
} maps[64];
static size_t map_count;

static void *map_image(cl_command_queue queue, cl_mem image, cl_bool blocking, cl_map_flags flags,
                       const size_t *origin, const size_t *region, size_t *row_pitch,
                       size_t *slice_pitch, cl_uint count, const cl_event *waits, cl_event *event,
                       cl_int *status) {
    if (map_count == sizeof maps / sizeof *maps)
        return refuse(CL_MAP_FAILURE, status);
    struct map *map = &maps[map_count++];
    map->flags = flags;
    memcpy(map->origin, origin, sizeof map->origin);
    memcpy(map->region, region, sizeof map->region);
    *row_pitch = map->pitch = region[0] * 4 + 96;
    if (slice_pitch)
        *slice_pitch = 0;
    map->view = memset(malloc(map->pitch * region[1]), 0xa7, map->pitch * region[1]);
    refuse(next.clEnqueueReadImage(queue, image, blocking, origin, region, map->pitch, 0, map->view,
                                   count, waits, event),
           status);
    return map->view;
}

static cl_int unmap(cl_command_queue queue, cl_mem object, void *view, cl_uint count,
                    const cl_event *waits, cl_event *event) {
    for (struct map *map = maps; map < maps + map_count; map++) {
        if (map->view != view)
            continue;
        if (map->flags == CL_MAP_READ)
            return next.clEnqueueMarkerWithWaitList(queue, count, waits, event);
        return next.clEnqueueWriteImage(queue, object, CL_FALSE, map->origin, map->region,
                                        map->pitch, 0, view, count, waits, event);
    }
    return next.clEnqueueUnmapMemObject(queue, object, view, count, waits, event);
}

static void install(void) {
    table.clEnqueueMapImage = map_image;
    table.clEnqueueUnmapMemObject = unmap;
}
