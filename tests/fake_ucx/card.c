/* What the stand-in says of the machine: UCX knows CUDA, and there may be an RDMA card. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <ucp/api/ucp.h>
#include <uct/api/uct.h>

#include "fake_ucx/layer.h"

enum { REG_DMABUF = 1 << 10 }; /* UCT_MD_FLAG_REG_DMABUF, from UCX 1.14 on */

fake_ucx_counters fake_ucx_counted;

/* Its address is the card's component, configuration and memory domain. */
static max_align_t card;
static uct_component_h components[] = {(uct_component_h)&card};

static bool card_is(const char *kind)
{
    const char *set = getenv("FAKE_UCX_CARD");
    return set && strcmp(set, kind) == 0;
}

ucs_status_t ucp_context_query(ucp_context_h context_p, ucp_context_attr_t *attr)
{
    ucs_status_t result = REAL(ucp_context_query)(context_p, attr);
    if (attr->field_mask & UCP_ATTR_FIELD_MEMORY_TYPES)
        attr->memory_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return result;
}

void ucp_ep_print_info(ucp_ep_h ep, FILE *stream)
{
    fake_ucx_counted.endpoint_prints++;
    REAL(ucp_ep_print_info)(ep, stream);
    if (getenv("FAKE_UCX_CARD"))
        fputs("#                 lane[1]:  2:rc_mlx5/mlx5_0:1.0 md[1]  -> md[1]/ib rma_bw#0\n",
              stream);
}

/* The installed UCX calls this too, and must not be shown the card. */
ucs_status_t uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    Dl_info caller;
    dladdr(__builtin_return_address(0), &caller);
    if (!getenv("FAKE_UCX_CARD") || strstr(caller.dli_fname, "/libuc"))
        return REAL(uct_query_components)(components_p, num_components_p);
    *components_p = components;
    *num_components_p = 1;
    return UCS_OK;
}

void uct_release_component_list(uct_component_h *list) /* NOLINT(*-parameter-name): it is taken */
{
    if (list != components)
        REAL(uct_release_component_list)(list);
}

ucs_status_t uct_component_query(uct_component_h component, uct_component_attr_t *component_attr)
{
    if (component != *components)
        return REAL(uct_component_query)(component, component_attr);
    snprintf(component_attr->name, sizeof component_attr->name, "ib");
    component_attr->md_resource_count = 1;
    if (component_attr->field_mask & UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES)
        *component_attr->md_resources = (uct_md_resource_desc_t){"mlx5_0"};
    return UCS_OK;
}

ucs_status_t uct_md_config_read(uct_component_h component, const char *env_prefix,
                                const char *filename, uct_md_config_t **config_p)
{
    if (component != *components)
        return REAL(uct_md_config_read)(component, env_prefix, filename, config_p);
    *config_p = (uct_md_config_t *)&card;
    return UCS_OK;
}

void uct_config_release(void *config)
{
    if (config != &card)
        REAL(uct_config_release)(config);
}

ucs_status_t uct_md_open(uct_component_h component, const char *md_name,
                         const uct_md_config_t *config, uct_md_h *md_p)
{
    if (component != *components)
        return REAL(uct_md_open)(component, md_name, config, md_p);
    *md_p = (uct_md_h)&card;
    return UCS_OK;
}

/* As in UCX, a card that needs dma-buf does not list CUDA among the types that it registers. */
ucs_status_t uct_md_query(uct_md_h md, uct_md_attr_t *md_attr)
{
    if (md != (uct_md_h)&card)
        return REAL(uct_md_query)(md, md_attr);
    *md_attr = (uct_md_attr_t){.cap.flags = UCT_MD_FLAG_REG | (card_is("dmabuf") ? REG_DMABUF : 0),
                               .cap.reg_mem_types = UCS_BIT(UCS_MEMORY_TYPE_HOST)};
    if (card_is("peermem"))
        md_attr->cap.reg_mem_types |= UCS_BIT(UCS_MEMORY_TYPE_CUDA);
    return UCS_OK;
}

void uct_md_close(uct_md_h md)
{
    if (md != (uct_md_h)&card)
        REAL(uct_md_close)(md);
}
