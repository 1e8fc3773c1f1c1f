//! The timeline's page, in headless Chromium; and traces as large as they get.

use std::process::Command;

use anabranch::Result;
use anabranch::prelude::*;
use anabranch::trace::{Trace, Tracer};

use crate::rig::{LEN, Rig, add};
use crate::tracing::HOSTILE;

cases![
    #[alone] page_answers_questions_about_a_trace if has_chromium,
    #[alone] page_answers_them_for_a_gpu_and_in_a_small_window if has_chromium,
    #[alone] empty_trace_says_so if has_chromium,
    #[alone] page_draws_a_hundred_thousand_commands_in_bounded_work if has_chromium,
    #[alone] full_trace_says_what_it_dropped,
];

/// In CI, its absence is a failure.
fn has_chromium(_: &Rig) -> std::result::Result<(), String> {
    let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .any(|it| it.join("chromium").exists());
    (on_path || std::env::var_os("CI").is_some()).then_some(()).ok_or("no chromium".into())
}

/// Opens a page in a window of some size, and runs checks beside the helpers in `helpers.js`.
fn check_in_chromium(page: &str, size: &str, checks: &str) {
    let folder = tempfile::tempdir().unwrap();
    let (file, helpers) = (folder.path().join("trace.html"), include_str!("helpers.js"));
    std::fs::write(
        &file,
        format!("{page}<script>{helpers}\nreport(() => {{ {checks} }});</script>"),
    )
    .unwrap();
    let mut command = Command::new("chromium");
    command.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        &format!("--window-size={size}"),
        "--dump-dom",
    ]);
    command.args([
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    // It does not start as root otherwise.
    #[cfg(unix)]
    command.args(
        (std::os::unix::fs::MetadataExt::uid(&file.metadata().unwrap()) == 0)
            .then_some("--no-sandbox"),
    );
    let output = command
        .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
        .arg(&file)
        .output()
        .unwrap();
    let page = String::from_utf8_lossy(&output.stdout);
    let report = page.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let Some((report, _)) = report else {
        panic!("there is no report: {}", String::from_utf8_lossy(&output.stderr))
    };
    let failures: Vec<String> = serde_json::from_str(report).unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// What comes before a page's data, the data, and what comes after.
fn around_data(page: &str) -> [&str; 3] {
    let start = page.find("id=\"data\">").unwrap() + "id=\"data\">".len();
    let end = start + page[start..].find("</script>").unwrap();
    [&page[..start], &page[start..end], &page[end..]]
}

/// `ANABRANCH_TEST_CHILD="page data" conformance` prints `gpu.json`, on a machine with a GPU.
pub(crate) fn play(part: &str) -> Option<Result<()>> {
    (part == "page data").then(|| {
        let trace = scene(&Rig::new(Device::best()?, false))?;
        println!("{}", around_data(&trace.to_html())[1]);
        Ok(())
    })
}

#[kernel]
fn merge(views: &[u32], scene: &mut [u32]) {
    scene[global_id()] = views.chunks(LEN).map(|view| view[global_id()]).sum();
}

/// A compilation, transfers of each kind, a batch, and three frames of four cameras that a misplaced wait chains.
fn scene(rig: &Rig) -> Result<Trace> {
    let (main, sides) =
        (rig.builder(Order::InOrder).name(HOSTILE).build()?, rig.queues::<4>(Order::InOrder)?);
    let (batching, far) =
        (rig.eager().queue(Order::InOrder)?, Device::open("cpu:1")?.queue(Order::InOrder)?);
    let (views, [scene], there) = (main.zeros(4 * LEN)?, rig.buffers([0])?, far.zeros(LEN)?);
    let (pinned, roaming) = (rig.device.pinned(LEN)?, Buffer::roaming(&[0; LEN])?);
    let camera = |i: usize| Ok(rig.copy_taking(5, &scene, &views.slice(i * LEN..(i + 1) * LEN)?));
    let cameras = (0..4).map(camera).collect::<Result<Vec<_>>>()?;
    main.launch(add(1, &scene).over(LEN)).and(main.launch(cameras[0].clone()))?.wait()?;
    let merged = merge(&views, &scene).over(LEN);

    let tracer = Tracer::start();
    rig.device.record(|queue| queue.launch(merged.clone()).map(drop))?;
    main.copy(&pinned, &scene)?;
    for _ in 0..3 {
        for (side, camera) in sides.iter().zip(&cameras) {
            main.wait_for([&side.after([&main.marker()?]).launch(camera.clone())?])?;
        }
        main.launch(merged.clone())?;
    }
    main.copy(&scene, &pinned).and(main.copy(&scene, &there))?;
    main.finish()?;
    batching.launch(add(1, &roaming).over(LEN))?.wait()?;
    (0..40).try_for_each(|_| batching.launch(add(1, &scene).over(LEN)).map(drop))?;
    batching.finish().map(|()| tracer.finish())
}

fn page_answers_questions_about_a_trace(rig: &Rig) -> Result<()> {
    check_in_chromium(&scene(rig)?.to_html(), "1300,900", include_str!("explore.js"));
    Ok(())
}

fn page_answers_them_for_a_gpu_and_in_a_small_window(_: &Rig) -> Result<()> {
    let page = Tracer::start().finish().to_html();
    let [before, _, after] = around_data(&page);
    let page = [before, include_str!("gpu.json"), after].concat();
    check_in_chromium(&page, "700,560", include_str!("explore.js"));
    Ok(())
}

fn empty_trace_says_so(_: &Rig) -> Result<()> {
    let checks = r#"
        actions.forEach(([action]) => action());
        check("it says so", byId("empty").offsetHeight > 0 && !/NaN|Infinity|undefined/.test(document.body.innerText));"#;
    check_in_chromium(&Tracer::start().finish().to_html(), "1300,900", checks);
    Ok(())
}

fn page_draws_a_hundred_thousand_commands_in_bounded_work(rig: &Rig) -> Result<()> {
    let (queue, counters, tracer) =
        (rig.queue(Order::OutOfOrder)?, rig.buffers([0; 2])?, Tracer::start());
    (0..100_000).try_for_each(|i| queue.launch(add(1, &counters[i % 2]).over(LEN)).map(drop))?;
    let checks = r#"
        check("it has all, in few nodes", work.length === 100000 && document.querySelectorAll("*").length < 200);
        check("drawing is bounded", calls("fillRect").length + calls("lineTo").length < 5 * rows.length * canvas.clientWidth);
        const wanted = work[77777];
        select(wanted);
        clear();
        for (let i = 0; i < 40; i++) wheel(wanted, lengthOf(wanted) * 20 < view.length ? -250 : 0, true);
        click(wanted);
        check("one can be found", view.selected === wanted);"#;
    check_in_chromium(&tracer.finish().to_html(), "1300,900", checks);
    Ok(())
}

fn full_trace_says_what_it_dropped(rig: &Rig) -> Result<()> {
    let (queue, tracer) = (rig.queue(Order::InOrder)?, Tracer::start());
    (0..250_123).try_for_each(|_| queue.marker().map(drop))?;
    let trace = tracer.finish();
    assert_eq!((trace.spans().len(), trace.dropped()), (250_000, 123));
    assert!(trace.to_html().contains("123 dropped once the trace was full"));
    Ok(())
}
