// What the two halves of the Parquet adapter share.
#pragma once

// Outside the block below, which they would otherwise be first included from.
#include <cstdlib>
#include <cstring>

extern "C" {
#include "format/parquet.h"
}

#include <arrow/memory_pool.h>
#include <arrow/status.h>

#include <exception>

// malloc keeps freed pages for the next block. Arrow's own allocator gives them back to the kernel.
inline arrow::MemoryPool *memory_pool()
{
    return arrow::system_memory_pool();
}

// Carries a failure of our sink or source through libparquet, which keeps only its text.
struct io_failure {
    struct error err = {};

    arrow::Status check(enum status status) const
    {
        return status == OK ? arrow::Status::OK() : arrow::Status::IOError(err.message);
    }

    template <typename Work> enum status guard(enum status otherwise, struct error *out, Work work)
    {
        err.code = OK;
        try {
            work();
            return OK;
        } catch (const std::exception &exception) {
            if (err.code != OK)
                return error_set(out, err.code, "%s", err.message);
            return error_set(out, otherwise, "Parquet: %s", exception.what());
        }
    }
};
