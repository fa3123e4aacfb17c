// Attention with an online softmax. A task takes a tile of queries through its keys, a block at a
// time, so the scores never exist as a whole. If there are few tiles, their keys are cut into
// pieces, and a second pass merges the pieces' states in order.
#include <cmath>

#include "core/op.h"
#include "core/threads.h"
#include "isa/sweep.h"
#include "kernels/attention/few_queries.h"
#include "kernels/attention/many_queries.h"

namespace opc::OPC_ISA {
namespace {

using namespace attention;

constexpr int64_t kEnoughTasks = 32, kShortestPiece = 512;
// Below this many products, waking other threads costs more than it saves.
constexpr double kParallelProducts = 1 << 17;

class Attention {
 public:
  // The sinks are dense, and lse has the shape [B, Hq, 1, Lq].
  Attention(Plan& p, const Operands& x, const std::optional<View>& sinks, const View& o,
            const View& lse)
      : many_(x),
        few_(x),
        sinks_(sinks),
        o_(o),
        lse_(lse),
        queries_(o.shape[2]),
        keys_(x.k.view().shape[2]),
        group_(o.shape[1] / x.k.view().shape[1]),
        value_width_(x.value_width),
        earliest_(x.earliest),
        latest_(x.latest),
        positions_(std::min(queries_, kTileRows)),
        heads_(std::min(group_, kTileRows / positions_)),
        state_floats_(State::floats(heads_ * positions_, value_width_)) {
    tiles_ = o.shape[0] * x.k.view().shape[1] * ceil_div(group_, heads_) *
             ceil_div(queries_, positions_);
    const int64_t seen = std::min(keys_, latest_ - earliest_ + positions_);
    pieces_ = std::max<int64_t>(1, std::min(kEnoughTasks / tiles_, seen / kShortestPiece));
    if (pieces_ > 1) states_ = p.scratch({tiles_, pieces_, state_floats_}, kFloat32);
    const double products = double(lse.count()) * double(seen + 1) * double(x.width + value_width_);
    threads_ =
        products < kParallelProducts ? 1 : int(std::min<int64_t>(p.threads(), tiles_ * pieces_));
    floats_ = state_floats_ + std::max(many_.floats(), few_.floats());
    p.reserve_temporary(threads_ * floats_ * int64_t{sizeof(float)});
  }

  void operator()(const Run& run) const {
    parallel_for(tiles_ * pieces_, threads_, [&](int64_t task, int worker) {
      float* const memory = reinterpret_cast<float*>(run.temporary()) + worker * floats_;
      const State state(pieces_ > 1 ? state_of(run, task) : memory, value_width_);
      const Tile tile = tile_of(task / pieces_, task % pieces_);
      std::fill_n(state.top, kTileRows, -kInfinity);
      std::fill_n(state.total, kTileRows, 0.0f);
      clear_spare_lanes(state.sums, tile.rows(), value_width_);
      if (tile.rows() > FewQueries::kMostRows) {
        many_.run(run, tile, state, memory + state_floats_);
      } else {
        few_.run(run, tile, state, memory + state_floats_);
      }
      if (pieces_ == 1) finish(run, tile, memory);
    });
    if (pieces_ == 1) return;
    parallel_for(
        tiles_, heads_ * positions_ > FewQueries::kMostRows ? threads_ : 1,
        [&](int64_t tile, int) { finish(run, tile_of(tile, 0), state_of(run, tile * pieces_)); });
  }

 private:
  float* state_of(const Run& run, int64_t task) const {
    return run.data<float>(states_) + task * state_floats_;
  }

  Tile tile_of(int64_t index, int64_t piece) const {
    const int64_t down = ceil_div(queries_, positions_), across = ceil_div(group_, heads_);
    const int64_t key_head = index / (down * across), member = index / down % across * heads_;
    const int64_t position = index % down * positions_;
    const int64_t positions = std::min(positions_, queries_ - position);
    const int64_t first = std::clamp<int64_t>(position + earliest_, 0, keys_);
    const int64_t end = std::clamp(position + positions + latest_, first, keys_);
    const int64_t length = round_up(ceil_div(end - first, pieces_), kLanes<float>);
    return {key_head,
            key_head * group_ + member,
            std::min(heads_, group_ - member),
            position,
            positions,
            std::min(end, first + piece * length),
            std::min(end, first + (piece + 1) * length)};
  }

  // Merges a tile's states, which follow each other from `memory` on, and writes its results.
  void finish(const Run& run, const Tile& tile, float* memory) const {
    const auto state = [&](int64_t piece) {
      return State(memory + piece * state_floats_, value_width_);
    };
    alignas(64) float sinks[kTileRows], lse[kTileRows];
    std::fill_n(sinks, kTileRows, -kInfinity);
    for (int64_t row = 0; sinks_ && row < tile.rows(); ++row) {
      sinks[row] = run.data<float>(*sinks_)[(tile.head + row / tile.positions) % sinks_->shape[0]];
    }
    // Each piece's top gives way to the factor of its sums.
    for (int64_t row = 0; row < tile.rows(); row += kLanes<float>) {
      F32 top = load(sinks + row);
      for (int64_t i = 0; i < pieces_; ++i) top = max(load(state(i).top + row), top);
      const F32 level = level_of(top);
      F32 total = exp_nonpositive(load(sinks + row) - level);
      for (int64_t i = 0; i < pieces_; ++i) {
        const F32 decay = exp_nonpositive(load(state(i).top + row) - level);
        store(state(i).top + row, decay);
        total = mul_add(decay, load(state(i).total + row), total);
      }
      store(lse + row, level + log(total));
      total = select(total == 0, 1, total);
      for (int64_t i = 0; i < pieces_; ++i)
        store(state(i).top + row, load(state(i).top + row) / total);
    }
    const State result = state(0);
    for (int64_t row = 0; row < tile.rows(); ++row) {
      for (int64_t col = 0; col < value_width_; col += kLanes<float>) {
        F32 sum = result.top[row] * load(result.sums[row] + col);
        for (int64_t i = 1; i < pieces_; ++i) {
          sum = mul_add(state(i).top[row], load(state(i).sums[row] + col), sum);
        }
        store(result.sums[row] + col, sum);
      }
    }
    for (int64_t i = 0; i < tile.heads; ++i) {
      const int64_t head = tile.head + i, row = i * tile.positions;
      lse_.write(run, {head, 0, tile.position, 1, tile.positions}, {lse + row, 0});
      if (value_width_ == 0) continue;
      o_.write(run, {head, tile.position, 0, tile.positions, value_width_},
               result.sums.from(row, 0));
    }
  }

  ManyQueries many_;
  FewQueries few_;
  std::optional<View> sinks_;
  Matrices o_, lse_;
  View states_;
  int64_t queries_, keys_, group_, value_width_, earliest_, latest_;
  int64_t positions_, heads_, state_floats_;  // of a whole tile
  int64_t tiles_, pieces_, floats_;           // the floats are one thread's
  int threads_;
};

void check_shapes(const View& q, const View& k, const View& v) {
  for (const View& view : {q, k, v}) {
    if (view.rank() != 4) refuse("%s has rank %d, but must have rank 4", view.name, view.rank());
  }
  if (q.shape[3] == 0)
    refuse("q has shape %s, but its last axis must not be empty", q.shape.text().c_str());
  require_shape(k, {q.shape[0], k.shape[1], k.shape[2], q.shape[3]});
  require_shape(v, {k.shape[0], k.shape[1], k.shape[2], v.shape[3]});
  if (k.shape[1] ? q.shape[1] % k.shape[1] : q.shape[1]) {
    refuse("q has shape %s and k has shape %s, but the heads of k must divide those of q",
           q.shape.text().c_str(), k.shape.text().c_str());
  }
}

// One side of the window, as a distance that need not pass `longest`.
int64_t reach(const Plan& p, const char* side, int64_t longest) {
  const int64_t distance = p.i64(side);
  if (distance < -1)
    refuse("%s is %lld, but must be at least -1", side, static_cast<long long>(distance));
  return distance < 0 ? longest : std::min(distance, longest);
}

void plan_attention(Plan& p) {
  const View q = p.input(0), k = p.input(1), v = p.input(2);
  const DType dtype = same_dtype({q, k, v}, kFloats);
  check_shapes(q, k, v);
  const int64_t batch = q.shape[0], heads = q.shape[1], queries = q.shape[2], keys = k.shape[2];
  std::optional<Matrices> mask;
  if (p.has(3)) {
    require_dtype(p.input(3), dtype | kFloat32 | kBool);
    mask.emplace(p.input(3).broadcast_to({batch, heads, queries, keys}));
  }
  if (p.has(4)) require_dtype(p.input(4), kFloat32), require_shape(p.input(4), {heads});
  const float softcap = p.f32("softcap"), given = p.f32("scale");
  if (!(softcap >= 0)) refuse("softcap is %g, but must be at least 0", softcap);
  const float scale = std::isnan(given) ? float(1 / std::sqrt(double(q.shape[3]))) : given;
  const int64_t left = reach(p, "left", queries + keys), right = reach(p, "right", queries + keys);
  const int64_t diagonal = p.is("causal", "bottom-right") ? keys - queries : 0;
  const int64_t latest = diagonal + (p.is("causal", "none") ? right : 0);

  const View o = p.output(0, {batch, heads, queries, v.shape[3]}, dtype);
  const View lse = p.output(1, {batch, heads, queries}, kFloat32);
  if (lse.count() == 0) return;
  std::optional<View> sinks;
  if (p.has(4)) sinks = dense_input(p, p.input(4), kFloat32);
  const Operands x = {Matrices(q), Matrices(k), Matrices(v),     mask,  q.shape[3], v.shape[3],
                      scale,       softcap,     diagonal - left, latest};
  p.step(Attention(p, x, sinks, o, lse.insert_axis(2)));
}

}  // namespace

OPC_KERNELS(ops) {
  ops.add("attention",
          "Averages the values for each query, by the softmax of its products with the keys.\n\n"
          "A row that sees no key gives zeros, and its lse is -inf, or its sink.")
      .input("q", "The queries, [B, Hq, Lq, D]: float16, bfloat16 or float32.")
      .input("k", "The keys, [B, Hk, Lk, D], in the dtype of q. Hk divides Hq.")
      .input("v", "The values, [B, Hk, Lk, Dv], in the dtype of q.")
      .input("mask",
             "It broadcasts to [B, Hq, Lq, Lk]. True keeps a key, and a float, in the dtype of q "
             "or in float32, is added to its score.",
             OPC_TENSOR_OPTIONAL)
      .input("sinks", "For each query head, the float32 score of a key that has no value.",
             OPC_TENSOR_OPTIONAL)
      .output("o", "The averages, [B, Hq, Lq, Dv], in the dtype of q.")
      .output("lse", "Each row's log-sum-exp, [B, Hq, Lq], in float32.", OPC_TENSOR_OPTIONAL)
      .attr("scale", double{kNaN},
            "The factor of the scores. NaN stands for D to the power of -0.5.")
      .attr("causal", "none",
            "Whether a query sees only the keys up to its own position, and which corner they "
            "align at.",
            "none,top-left,bottom-right")
      .attr("left", -1, "How many earlier keys a query sees; -1 for all.")
      .attr("right", -1, "How many later keys a query sees; -1 for all.")
      .attr("softcap", 0.0, "The limit of the scores; 0 for none.")
      .plan(plan_attention);
}

}  // namespace opc::OPC_ISA
