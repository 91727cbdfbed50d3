"use strict";

// A click on a picture shows it over the whole window, at its own size if that is larger.
const enlarged = document.getElementById("enlarged");

document.addEventListener("click", (event) => {
  const picture = event.target.closest(".picture")?.querySelector("img");
  if (enlarged.open) enlarged.close();
  else if (picture) {
    enlarged.querySelector("div").replaceChildren(picture.cloneNode());
    enlarged.showModal();
    enlarged.scrollTo(0, 0);
  }
});
