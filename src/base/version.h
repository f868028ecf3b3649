#pragma once

#define STREAMLAKE_VERSION "0.1.0"
