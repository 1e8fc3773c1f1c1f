//! What each pass of the optimiser makes of a small kernel, as CUDA C. `UPDATE_EXPECT=1` rewrites the snapshots.

use anabranch::prelude::*;
use anabranch::{Launch, Result};
use anabranch_ir::{Dialect, translate};
use expect_test::{Expect, expect};

use crate::spy;

cases_without_rig![
    checks_that_the_launch_decides_go,
    checks_on_a_counter_are_hoisted_and_the_rest_masked,
    stepped_and_inclusive_loops_get_plain_counters,
    unrolling_leaves_an_array_in_registers,
    tree_in_a_group_is_unrolled_and_loses_its_checks,
    alignment_is_decided_once,
    zeroing_goes_where_every_read_follows_a_write,
    uniform_loop_has_no_vote_even_if_items_fault,
    paths_jump_past_the_test_of_their_flag,
    function_that_is_never_inlined_is_called,
];

/// Compares the statements of the variant for a launch, which is given two buffers of 64 words.
fn check(
    launch: impl FnOnce(&Buffer<u32>, &Buffer<u32>) -> Launch,
    snapshot: Expect,
) -> Result<()> {
    let (device, probes) = spy::open(|_| {});
    let queue = device.queue(Order::InOrder)?;
    queue.launch(launch(&queue.zeros(64)?, &queue.zeros(64)?))?.wait()?;
    let text = translate(&probes.kernels.lock().unwrap()[0], Dialect::Cuda).unwrap().text;
    let (_, statements) = text.rsplit_once("\n\n").unwrap();
    let without_comment = |line: &str| format!("{}\n", line.split(" //").next().unwrap());
    snapshot.assert_eq(
        &String::from_iter(statements.lines().map(without_comment)).replace("    ", "  "),
    );
    Ok(())
}

fn checks_that_the_launch_decides_go() -> Result<()> {
    #[kernel]
    fn difference(x: &[u32], width: usize, y: &mut [u32]) {
        let (row, column) = (global_id() / width, global_id() % width);
        let own = &x[row * width..(row + 1) * width];
        if column > 0 {
            y[global_id()] = own[column] - own[column - 1];
        }
    }
    check(
        |x, y| difference(x, 8, y).over(64),
        expect![[r#"
          u64 row_0 = (u64)((u32)global_x / (u32)width_0);
          u64 column_0 = (u64)((u32)global_x % (u32)width_0);
          u64 t_0 = row_0 * width_0;
          if ((u32)column_0 > 0u) {
            u64 t_4 = column_0 - 1ull;
            y_0[global_x] = x_0[t_0 + column_0] - x_0[t_0 + t_4];
          }
        }
    "#]],
    )
}

fn checks_on_a_counter_are_hoisted_and_the_rest_masked() -> Result<()> {
    #[kernel]
    fn gather(x: &[u32], y: &mut [u32]) {
        let mut sum = 0;
        for j in x[0] as usize..x[1] as usize {
            sum += y[x[j] as usize];
        }
        y[0] = sum;
    }
    check(
        |x, y| gather(x, y).over(1),
        expect![[r#"
              Fault fault;
              {
                u32 sum_0 = 0u;
                u64 t_0 = (u64)x_0[0];
                u64 t_1 = (u64)x_0[1];
                u64 t_start_0 = t_0;
                {
                  if (t_0 < t_1) {
                    u64 later_rounds_0 = ((t_1 - t_0) - 1ull) / 1ull;
                    if ((((t_1 - 1ull) < x_len_0) && (later_rounds_0 < 1048576ull)) && (t_1 <= 2147483646ull)) {
                      bool all_pass_0 = true;
                      i32 count_0 = (i32)t_0;
                      while (count_0 < (i32)t_1) {
                        t_start_0 = (u64)count_0;
                        count_0 = count_0 + 1;
                        j_0 = t_start_0;
                        t_start_0 = t_start_0 + 1ull;
                        t_3 = (u64)x_0[j_0];
                        bool passes_0 = true;
                        passes_0 = !((u32)t_3 >= (u32)y_len_0);
                        u32 loaded_0 = 0u;
                        if (passes_0) loaded_0 = y_0[t_3];
                        sum_0 = sum_0 + loaded_0;
                        all_pass_0 = all_pass_0 && passes_0;
                      }
                      if (all_pass_0) goto past11;
                      t_start_0 = t_0;
                      sum_0 = 0u;
                    }
                  }
                  #pragma unroll 1
                  while (t_start_0 < t_1) {
                    j_0 = t_start_0;
                    t_start_0 = t_start_0 + 1ull;
                    if ((u32)j_0 >= (u32)x_len_0) FAULT(2, global_x, global_y, global_z, j_0, x_len_0)
                    t_3 = (u64)x_0[j_0];
                    if ((u32)t_3 >= (u32)y_len_0) FAULT(2, global_x, global_y, global_z, t_3, y_len_0)
                    sum_0 = sum_0 + y_0[t_3];
                  }
                }
                past11:;
                y_0[0] = sum_0;
                return;
              }
              faulted: report(faults + slot, fault);
            }
        "#]],
    )
}

fn stepped_and_inclusive_loops_get_plain_counters() -> Result<()> {
    #[kernel]
    fn mark(last: usize, y: &mut [u32]) {
        for i in (global_id()..=last).step_by(global_size()) {
            y[i] = 1;
        }
    }
    check(
        |_, y| mark(63, y).over(4),
        expect![[r#"
          u64 t_start_0 = global_x;
          bool t_exhausted_0 = false;
          u64 t_0 = size_x;
          i32 count_0 = (i32)t_start_0;
          while (count_0 <= (i32)last_0) {
            t_start_0 = (u64)count_0;
            count_0 = count_0 + (i32)t_0;
            u64 i_0 = t_start_0;
            t_exhausted_0 = (u32)(last_0 - t_start_0) < (u32)t_0;
            t_start_0 = t_exhausted_0 ? last_0 : (t_start_0 + t_0);
            y_0[i_0] = 1u;
          }
        }
    "#]],
    )
}

fn unrolling_leaves_an_array_in_registers() -> Result<()> {
    #[kernel]
    fn reverse(x: &[u32], y: &mut [u32]) {
        let mut words = [0; 5];
        for (i, word) in words.iter_mut().rev().enumerate() {
            *word = x[i];
        }
        for (i, word) in words.into_iter().enumerate() {
            y[i] = word;
        }
    }
    check(
        |x, y| reverse(x, y).over(1),
        expect![[r#"
              u32 words0_0 = 0u;
              u32 words1_0 = 0u;
              u32 words2_0 = 0u;
              u32 words3_0 = 0u;
              u32 words4_0 = 0u;
              words4_0 = x_0[0];
              words3_0 = x_0[1];
              words2_0 = x_0[2];
              words1_0 = x_0[3];
              words0_0 = x_0[4];
              y_0[0] = words0_0;
              y_0[1] = words1_0;
              y_0[2] = words2_0;
              y_0[3] = words3_0;
              y_0[4] = words4_0;
            }
        "#]],
    )
}

fn tree_in_a_group_is_unrolled_and_loses_its_checks() -> Result<()> {
    #[kernel]
    fn total(x: &[u32], y: &mut [u32]) {
        let (mut tile, item, mut stride) = (shared::<u32, 4>(), local_id(), 2);
        tile[item] = x[item];
        while stride > 0 {
            barrier();
            if item < stride {
                tile[item] += tile[item + stride];
            }
            stride /= 2;
        }
        y[item] = tile[item];
    }
    check(
        |x, y| total(x, y).groups(1, 4),
        expect![[r#"
          u32 going_0 = 0u;
          u64 item_0 = (u64)threadIdx.x;
          tile_0[item_0] = x_0[item_0];
          __syncthreads();
          if ((u32)item_0 < 2u) {
            t_1 = item_0 + 2ull;
            tile_0[item_0] = tile_0[item_0] + tile_0[t_1];
          }
          __syncthreads();
          if ((u32)item_0 < 1u) {
            t_1 = item_0 + 1ull;
            tile_0[item_0] = tile_0[item_0] + tile_0[t_1];
          }
          y_0[item_0] = tile_0[item_0];
        }
    "#]],
    )
}

fn alignment_is_decided_once() -> Result<()> {
    #[kernel]
    fn shift(x: &[u32], y: &mut [u32]) {
        store_vector(y, 2 * global_id(), load_vector::<u32, 2>(x, 2 * global_id() + 1));
    }
    check(
        |x, y| shift(x, y).over(8),
        expect![[r#"
              u64 t_1 = 2ull * global_x;
              u64 t_2 = (2ull * global_x) + 1ull;
              { u32x2 v = load_u32x2(&x_0[t_2]); lane_0 = v.s0; lane_1 = v.s1; }
              asm volatile("st.global.v2.u32 [%0], {%1, %2};" :: "l"(&y_0[t_1]), "r"((u32)(u32)(lane_0) << 0), "r"((u32)(u32)(lane_1) << 0) : "memory");
            }
        "#]],
    )
}

fn zeroing_goes_where_every_read_follows_a_write() -> Result<()> {
    #[kernel]
    fn exchange(y: &mut [u32]) {
        let (mut whole, mut half) = (shared::<u32, 8>(), shared::<u32, 16>());
        (whole[local_id()], half[local_id()]) = (1, 2);
        barrier();
        y[local_id()] = whole[7 - local_id()] + half[local_id() + 1];
    }
    check(
        |_, y| exchange(y).groups(1, 8),
        expect![[r#"
          u32 going_0 = 0u;
          u64 zeroed_0 = 0ull;
          i32 count_0 = 0;
          while (count_0 < 16) {
            zeroed_0 = (u64)count_0;
            count_0 = count_0 + 8;
            if ((u32)(zeroed_0 + (u64)rank) < 16u) half_0[zeroed_0 + (u64)rank] = 0u;
            zeroed_0 = zeroed_0 + 8ull;
          }
          __syncthreads();
          whole_0[(u64)threadIdx.x] = 1u;
          half_0[(u64)threadIdx.x] = 2u;
          __syncthreads();
          u64 t_1 = 7ull - (u64)threadIdx.x;
          u64 t_3 = (u64)threadIdx.x + 1ull;
          y_0[(u64)threadIdx.x] = whole_0[t_1] + half_0[t_3];
        }
    "#]],
    )
}

fn uniform_loop_has_no_vote_even_if_items_fault() -> Result<()> {
    #[kernel]
    fn chase(x: &[u32], rounds: u32, y: &mut [u32]) {
        for _ in 0..rounds {
            y[local_id()] = x[y[local_id()] as usize];
            barrier();
        }
    }
    check(
        |x, y| chase(x, 3, y).groups(1, 8),
        expect![[r#"
          u32 going_0 = 0u;
          i32 count_0 = 0;
          while (count_0 < (i32)rounds_0) {
            count_0 = add_i32(count_0, 1);
            if (going_0 == 0u) {
              u64 t_2 = (u64)y_0[(u64)threadIdx.x];
              if ((u32)t_2 >= (u32)x_len_0) {
                FAULT(1, global_x, global_y, global_z, t_2, x_len_0)
                going_0 = 1u;
                goto past11;
              }
              y_0[(u64)threadIdx.x] = x_0[t_2];
            }
            past11:;
            __syncthreads();
          }
        }
    "#]],
    )
}

fn paths_jump_past_the_test_of_their_flag() -> Result<()> {
    #[kernel]
    fn search(x: &[u32], y: &mut [u32]) {
        if let Some(position) = x.iter().position(|word| *word == 0) {
            y[0] = position as u32;
        }
    }
    check(
        |x, y| search(x, y).over(1),
        expect![[r#"
          u64 t_start_0 = 0ull;
          u64 t_0 = 0ull;
          i32 count_0 = 0;
          {
            {
              while (count_0 < (i32)x_len_0) {
                t_start_0 = (u64)count_0;
                count_0 = count_0 + 1;
                u64 t_1 = t_start_0;
                t_start_0 = t_start_0 + 1ull;
                u64 t_3 = t_0 + 1ull;
                u64 t_4 = t_0;
                t_0 = t_3;
                if (x_0[t_1] == 0u) {
                  t_tag_0 = true;
                  t_some_0 = t_4;
                  goto past3;
                }
              }
              t_tag_0 = false;
              goto past22;
            }
            past3:;
            if (!t_tag_0) goto past22;
            y_0[0] = (u32)t_some_0;
          }
          past22:;
        }
    "#]],
    )
}

fn function_that_is_never_inlined_is_called() -> Result<()> {
    #[device]
    #[inline(never)]
    fn share(total: &mut u32, parts: u32) -> u32 {
        *total += 1;
        *total / parts
    }
    #[kernel]
    fn divide(x: &[u32], y: &mut [u32]) {
        let mut total = x[0];
        y[0] = share(&mut total, 3) + total;
    }
    check(
        |x, y| divide(x, y).over(1),
        expect![[r#"
          Fault fault;
          {
            u32 total_0 = x_0[0];
            { share_function0_t v = share_function0(total_0, 3u); t_0 = v.r0; t_1 = v.r1; t_2 = v.r2; t_3 = v.r3; t_4 = v.r4; }
            if (t_2 == 2u) FAULT(2, global_x, global_y, global_z, 0ull, 0ull)
            total_0 = t_1;
            y_0[0] = t_0 + t_1;
            return;
          }
          faulted: report(faults + slot, fault);
        }
    "#]],
    )
}
