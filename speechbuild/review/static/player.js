// Plays the clip in hand and draws its waveform. The next clips are fetched ahead.

import { fetched, mediaAddress } from "./api.js";
import { byId } from "./dom.js";

const SOUNDS_HELD = 12;
const WAV_HEADER = 44;
const CURSOR_MS = 50;

const player = byId("player");
const sounds = new Map();
let inHand = null;
let samples = null;
let cursorTimer = 0;

/** Resolves to a sound's samples and an address for a player, which can then seek at once. */
export function sound(clip, name = "audio.wav") {
  const address = mediaAddress(clip, name);
  const loading = sounds.get(address) ?? load(address);
  sounds.delete(address);
  sounds.set(address, loading);
  loading.catch(() => sounds.delete(address));
  if (sounds.size > SOUNDS_HELD) {
    const [[oldest, unused]] = sounds;
    sounds.delete(oldest);
    unused.then(
      ({ url }) => URL.revokeObjectURL(url),
      () => {},
    );
  }
  return loading;
}

async function load(address) {
  const wav = await (await fetched(address)).arrayBuffer();
  const url = URL.createObjectURL(new Blob([wav], { type: "audio/wav" }));
  return { url, samples: new Int16Array(wav, WAV_HEADER) };
}

export function fetchAhead(clip) {
  const address = mediaAddress(clip, "spectrogram.jpg");
  sound(clip).then(
    () => (new Image().src = address),
    () => {},
  );
}

export async function takeInHand(clip, shouldPlay) {
  inHand = clip;
  for (const each of document.querySelectorAll("audio")) each.pause();
  player.removeAttribute("src");
  player.load();
  byId("picture").classList.add("waiting");
  if (clip === null) return;
  const loaded = await sound(clip).catch((error) => ({ error }));
  if (inHand !== clip) return;
  byId("picture").hidden = player.hidden = Boolean(loaded.error);
  byId("no-audio").hidden = !loaded.error;
  if (loaded.error) {
    byId("no-audio").textContent = `No audio. ${loaded.error.message}`;
    return;
  }
  player.src = loaded.url;
  if (shouldPlay) play(player);
  samples = loaded.samples;
  drawWaveform();
  byId("spectrogram").src = mediaAddress(clip, "spectrogram.jpg");
  await byId("spectrogram")
    .decode()
    .catch(() => {});
  if (inHand === clip) byId("picture").classList.remove("waiting");
}

export function play(audio, from = 0) {
  if (!audio?.src) return;
  audio.currentTime = from;
  // A browser refuses before the first key or click, and when the next clip comes first.
  audio.play().catch(() => {});
}

export function toggle() {
  const playing = [...document.querySelectorAll("audio")].find((each) => !each.paused);
  if (playing) playing.pause();
  else play(player, player.ended ? 0 : player.currentTime);
}

export const replay = () => play(player);

export const skip = (seconds) => play(player, Math.max(0, player.currentTime + seconds));

/** Changes the speed of every later clip too, and returns the new speed. */
export function changeSpeed(by) {
  const speed = Math.min(3, Math.max(0.5, player.defaultPlaybackRate + by));
  player.defaultPlaybackRate = player.playbackRate = speed;
  return speed;
}

function drawWaveform() {
  if (samples === null) return;
  const canvas = byId("waveform");
  const width = (canvas.width = Math.round(canvas.clientWidth * devicePixelRatio));
  const middle = (canvas.height = Math.round(canvas.clientHeight * devicePixelRatio)) / 2;
  const pen = canvas.getContext("2d");
  for (let x = 0; x < width; x++) {
    let [low, high] = [0, 0];
    const stop = Math.ceil(((x + 1) * samples.length) / width);
    for (let at = Math.floor((x * samples.length) / width); at < stop; at++) {
      low = Math.min(low, samples[at] / 32768);
      high = Math.max(high, samples[at] / 32768);
    }
    // The scale is fixed, so that a quiet clip looks quiet, and full scale shows in orange.
    pen.fillStyle = Math.max(high, -low) > 0.98 ? "#ff8a1f" : "#80c4cc";
    pen.fillRect(x, middle * (1 - high), 1, Math.max(1, middle * (high - low)));
  }
}

function moveCursor() {
  byId("cursor").style.left = `${(100 * player.currentTime) / (player.duration || Infinity)}%`;
  clearTimeout(cursorTimer);
  if (!player.paused) cursorTimer = setTimeout(moveCursor, CURSOR_MS);
}

for (const event of ["play", "seeked", "emptied"]) player.addEventListener(event, moveCursor);
new ResizeObserver(drawWaveform).observe(byId("picture"));
byId("picture").onclick = (event) => {
  const box = byId("picture").getBoundingClientRect();
  play(player, ((event.clientX - box.left) / box.width) * (player.duration || 0));
};
// One sound at a time.
document.addEventListener(
  "play",
  ({ target }) => {
    for (const each of document.querySelectorAll("audio")) if (each !== target) each.pause();
  },
  true,
);
