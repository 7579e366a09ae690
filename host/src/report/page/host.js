// Where the host's time went.
{
  /** @type {[title: string, names: RegExp][]} */
  const KINDS = [
    ["builds", /Program/],
    ["waits", /^clFinish|^clWait|WAIT/],
    ["transfers", /^clEnqueue.*(Read|Write|Map|Unmap|Copy|Fill|Memcpy)/],
    ["launches", /^clEnqueue.*(Kernel|Task|CommandBuffer)|^clSetKernel|COMMAND|EXECBUFFER/],
    ["other calls", /./],
  ];
  const functions = Object.entries(data.host.functions).map(([name, it]) => ({ name, ...it }));
  const total = functions.reduce((sum, it) => sum + it.total_ns, 0);
  const times = KINDS.map(() => 0);
  for (const it of functions) times[KINDS.findIndex(([, names]) => names.test(it.name))] += it.total_ns;
  const parts = KINDS.map(([title], at) => ({ title, time: times[at], tone: `kind${at}` })).filter((it) => it.time > 0);
  for (const { title, time, tone } of parts) {
    const part = element("span", tone);
    part.style.flexGrow = String(time / total);
    find("shares").append(part);
    find("share-keys").append(element("span", `key ${tone}`, `${title} ${duration(time)} (${Math.round((100 * time) / total)}%)`));
  }
  find("host-total").textContent = `${duration(total)} in calls, on all threads, within ${duration(data.info.duration_ns)}`;

  /** @type {Column<typeof functions[0]>[]} */
  const functionColumns = [
    { title: "function", isText: true, key: (it) => it.name },
    { title: "calls", key: (it) => it.calls },
    { title: "total", key: (it) => it.total_ns, show: (it) => duration(it.total_ns) },
    { title: "longest", key: (it) => it.longest_ns, show: (it) => duration(it.longest_ns) },
  ];
  table(find("function-table"), functionColumns, 2, true, 8)(functions);

  /** @type {Column<Data["host"]["builds"][0]>[]} */
  const buildColumns = [
    { title: "build", isText: true, key: (it) => it.call, show: (it) => button(it.program, () => showCall(it.call)) },
    { title: "kernels", isText: true, key: (it) => it.kernels.join(", ") },
    { title: "time", key: (it) => it.time_ns, show: (it) => duration(it.time_ns) },
  ];
  if (data.host.builds.length) table(find("build-table"), buildColumns, 2, true, 8)(data.host.builds);
}
