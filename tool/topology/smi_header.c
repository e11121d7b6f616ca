#include "tool/topology/smi_header.h"

#include <ctype.h>
#include <string.h>

#include "tool/topology/pci.h"

/* What may lie between two rows: a rule, affinity cells on lines of their own, and prefixes. */
enum { MAX_WORDS_BETWEEN_ROWS = 24 };

/* The length of the first label in "GPU0GPU1", "GPU7mlx5_0" or "NIC3CPU". */
static size_t unfused_length(const char *text)
{
    const char *rest = text;
    size_t number;
    if ((take_prefix(&rest, "GPU") || take_prefix(&rest, "NIC")) && take_number(&rest, &number) &&
        isalpha((unsigned char)*rest))
        return (size_t)(rest - text);
    size_t length = strlen(text);
    for (size_t i = 1; i < length; i++)
        if (isdigit((unsigned char)text[i - 1]) &&
            (strncmp(text + i, "mlx", 3) == 0 || strncmp(text + i, "CPU", 3) == 0))
            return i;
    return length;
}

word smi_scan_label(cursor *c)
{
    if (!scan_to_word(c))
        return (word){""};
    /* Only the start of a word is looked at, so that a long fused header is read once. */
    word label;
    size_t length = strnlen(c->at, sizeof label.text - 1);
    memcpy(label.text, c->at, length);
    label.text[length] = '\0';
    label = scan_word_in_line(&(cursor){.at = label.text});
    length = unfused_length(label.text);
    label.text[length] = '\0';
    c->at += length;

    if (word_is(&label, "GPU")) {
        cursor ahead = *c;
        word number = scan_word_in_line(&ahead);
        if (isdigit((unsigned char)number.text[0])) {
            snprintf(label.text, sizeof label.text, "GPU%.20s", number.text);
            *c = ahead;
        }
    }
    return label;
}

static bool is_address(const word *label)
{
    char address[PCI_ADDRESS_SIZE];
    return strchr(label->text, '.') && pci_address_read(label->text, address);
}

static bool continues_gpus(const smi_header *header, const word *label, bool same_line)
{
    size_t count = header->gpu_count;
    size_t number;
    if (count > 0 && word_is(label, header->labels[0].text))
        return false;
    if (is_address(label))
        return count == 0 || (same_line && is_address(&header->labels[0]));
    const char *rest = label->text;
    if (!take_prefix(&rest, "GPU") || !take_number(&rest, &number))
        return false;
    bool is_tile = *rest == '/';
    return is_tile ? count > 0 || number == 0 : !*rest && number == count;
}

static bool is_nic(const word *label, bool same_line)
{
    const char *text = label->text;
    if (!isalpha((unsigned char)*text) || strncmp(text, "GPU", 3) == 0 ||
        word_is_among(label, "CPU NUMA"))
        return false;
    return same_line || strncmp(text, "NIC", 3) == 0 || strncmp(text, "mlx", 3) == 0;
}

static size_t read_affinity_titles(cursor *c)
{
    size_t columns = 0;
    for (cursor ahead = *c; columns < 3;) {
        word title = scan_word(&ahead);
        if (!word_is_among(&title, "CPU NUMA GPU Affinity ID"))
            break;
        if (word_is_among(&title, "Affinity ID")) {
            columns++;
            *c = ahead;
        }
    }
    return columns;
}

bool smi_read_header(cursor *c, smi_header *header)
{
    header->gpu_count = header->nic_count = 0;
    header->over_limit = false;
    header->place = c->place;
    for (;;) {
        cursor ahead = *c;
        word label = smi_scan_label(&ahead);
        bool same_line = ahead.place.line == c->place.line;
        bool is_gpu = header->nic_count == 0 && continues_gpus(header, &label, same_line);
        if (!is_gpu && (header->gpu_count == 0 || !is_nic(&label, same_line)))
            break;
        if (is_gpu ? header->gpu_count == MAX_GPUS : header->nic_count == MAX_NICS) {
            header->over_limit = true;
            break;
        }
        header->labels[header->gpu_count + header->nic_count] = label;
        *(is_gpu ? &header->gpu_count : &header->nic_count) += 1;
        *c = ahead;
    }
    if (header->gpu_count == 0)
        return false;
    header->affinity_columns = read_affinity_titles(c);
    return true;
}

int smi_seek_row(cursor *c, const smi_header *header, size_t first, size_t count)
{
    cursor ahead = *c;
    size_t columns = header->gpu_count + header->nic_count;
    for (size_t skipped = 0; skipped < columns + MAX_WORDS_BETWEEN_ROWS; skipped++) {
        word label = smi_scan_label(&ahead);
        if (!label.text[0] || word_is(&label, "Legend:"))
            break;
        for (size_t i = 0; i < columns; i++) {
            if (!word_is(&label, header->labels[i].text))
                continue;
            if (i < first || i >= first + count)
                return NO_INDEX;
            *c = ahead;
            return (int)i;
        }
    }
    return NO_INDEX;
}
