// Force-included to compile a kernel against the real A2/A3 instruction headers with a host compiler. Their
// static assertions then check dtypes and tile shapes. PTO-ISA's cost-model mode declares the intrinsics.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define __COSTMODEL
#define __NPU_ARCH__ 2201
#define PTO_COMM_NOT_SUPPORTED
#include <pto/pto-inst.hpp>

namespace pto {
using float32_t = float;  // or the name clashes with C++23's std::float32_t
}

// That mode leaves these out.
#include <pto/npu/a2a3/TAnd.hpp>
#include <pto/npu/a2a3/TAxpy.hpp>
#include <pto/npu/a2a3/TBitwiseSOp.hpp>
#include <pto/npu/a2a3/TCI.hpp>
#include <pto/npu/a2a3/TColExpand.hpp>
#include <pto/npu/a2a3/TExpandS.hpp>
#include <pto/npu/a2a3/TGather.hpp>
#include <pto/npu/a2a3/TOr.hpp>
#include <pto/npu/a2a3/TPartAdd.hpp>
#include <pto/npu/a2a3/TPartMax.hpp>
#include <pto/npu/a2a3/TPartMin.hpp>
#include <pto/npu/a2a3/TPartMul.hpp>
#include <pto/npu/a2a3/TShl.hpp>
#include <pto/npu/a2a3/TShr.hpp>

#define get_block_idx() 0
#define SYNTAX_ONLY
#define ENTER_CORE(core)
