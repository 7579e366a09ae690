// What the tape itself stores of uploads and results.

for (const { title, about, card } of data.previews) {
  find("cards").append(drawCard(element("div", "", element("h3", "", title), element("small", "", about)), card));
}
if (data.previews.length === 0) find("cards").append("There is nothing to show here. `gputape show` gives any launch's arguments.");
