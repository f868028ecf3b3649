#pragma once

#include "format/parser.h"
